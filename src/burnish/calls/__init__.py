"""The arguments and the result of a call, however they are nested."""
