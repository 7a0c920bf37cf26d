"""The hidden layers of the backbones."""
