"""What the guard reads in a text: planted instructions, sensitive changes and secrets. No I/O."""
