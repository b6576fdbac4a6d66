"""Work that spans many Runs."""
