"""Trains and measures the reader. Not part of the package."""
