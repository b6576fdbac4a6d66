"""Captures a model's graph and emits it as the source of a Program."""
