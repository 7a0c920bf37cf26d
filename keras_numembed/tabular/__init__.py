"""The layers for a whole table: its features, the backbone and the heads."""
