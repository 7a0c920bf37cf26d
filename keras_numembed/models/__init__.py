"""The builders, and what works on a whole model."""
