"""Graph rewrites, one a file, and the worker that applies them."""
