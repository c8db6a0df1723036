"""Rebuilds a store from the log, and finds what differs from it."""
