"""Cuts Regions of several kernels out of a finished graph for the agents, and stitches their answers in."""
