"""Where the work that needs a device is done: on one, on several of this host, or on a cluster."""
