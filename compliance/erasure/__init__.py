"""Erasure: `steps` gives the order and what each step guarantees; `processor` drives it."""
