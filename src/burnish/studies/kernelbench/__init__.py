"""`bench --programs`: judges the samples of a KernelBench run folder, with no search."""
