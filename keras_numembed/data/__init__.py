"""Reads any input once into checked rows: containers, streams, the schema and the target."""
