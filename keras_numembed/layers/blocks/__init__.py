"""The layers inside the builders' models."""
