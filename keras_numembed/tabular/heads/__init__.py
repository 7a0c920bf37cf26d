"""A model's last layers, and what its outputs mean."""
