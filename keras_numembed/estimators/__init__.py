"""The scikit-learn estimators: their contract, around a schema and the recipe."""
