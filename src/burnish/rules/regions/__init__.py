"""Cuts a graph into Regions, lays their results out in memory, and lists what could implement each."""
