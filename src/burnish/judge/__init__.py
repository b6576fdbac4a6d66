"""The one judge: probes, comparison, timing and baselines."""
