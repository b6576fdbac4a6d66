"""Which feedback helped: CUDAnalyst's interventions on frozen Runs (arXiv 2605.26720)."""
