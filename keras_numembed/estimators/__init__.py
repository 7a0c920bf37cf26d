"""The scikit-learn estimators, and the encoding of a table for them."""
