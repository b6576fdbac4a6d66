"""A PyTorch model in, a faster checked program out."""
