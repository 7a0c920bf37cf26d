"""Statistics of the target, and the layers that hold them."""
