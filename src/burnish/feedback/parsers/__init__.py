"""Readers of what tools print. They run nothing."""
