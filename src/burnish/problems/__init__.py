"""Turns a user's files into Problems, and Problems into live models."""
