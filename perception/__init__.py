"""Reads one text, with no state: classifies, extracts, screens and redacts. No I/O."""
