"""The local stack: the real servers as ordinary processes, on loopback."""
