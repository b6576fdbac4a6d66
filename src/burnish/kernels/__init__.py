"""Triton kernels, one family a file, each beside a plain PyTorch twin. Programs get them pasted in."""
