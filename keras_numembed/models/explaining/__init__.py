"""Each column's share of a prediction."""
