"""Several variants of a search over several seeds, at equal budget and under one judge."""
