"""Views of a Run."""
