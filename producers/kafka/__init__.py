"""The producer's machinery: the buffer, the leases, and the thread that seals and sends."""
