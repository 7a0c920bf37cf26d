"""The base classes and the arithmetic that the layers share."""
