"""The nouns, Protocols and errors that every other package shares. Imports no torch."""
