"""Scores and orders memories. No I/O."""
