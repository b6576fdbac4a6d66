"""Makes one self-contained source of a file and the modules that it imports from beside it."""
