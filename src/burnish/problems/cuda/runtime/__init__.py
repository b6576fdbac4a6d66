"""Pasted, as text, into every Problem and Program that holds a CUDA kernel."""
