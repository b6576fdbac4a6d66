"""Agent roles, one a file, each with its prompt beside it."""
