"""Faust agents around pure rules."""
