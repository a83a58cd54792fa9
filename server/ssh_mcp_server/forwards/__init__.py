"""Opens a port of the host's loopback on the person's machine."""
