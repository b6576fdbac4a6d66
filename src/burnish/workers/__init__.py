"""Disposable processes, and the sharing of one machine among them."""
