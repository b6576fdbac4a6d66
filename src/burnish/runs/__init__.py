"""A Run's folder and journal."""
