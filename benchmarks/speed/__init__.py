"""Our speed and memory beside the authors' PyTorch packages."""
