"""Postgres: the event log, the memories and their vectors. It decides what a read returns."""
