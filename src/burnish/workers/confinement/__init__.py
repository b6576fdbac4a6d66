"""What keeps generated code from the network, the user's files and the judge's processes."""
