"""The paper's embeddings and baselines, one a file. `base/` holds what they share."""
