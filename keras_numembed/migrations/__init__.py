"""All that knows what earlier releases stored. The rest of the package calls it in one line.

`configs.py` and `weights.py` map stored values to today's, and import nothing from the package.
`estimators.py` does so for an estimator's file and pickle. `names.py` answers to the names under
which classes were stored.
"""
