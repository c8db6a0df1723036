"""Generates what a program in another language needs, and the field reference."""
