"""The inputs and weights that a user gives on the command line."""
