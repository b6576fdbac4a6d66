"""Providers, reply parsing and cost."""
