"""Decides what a turn of talk changes, given what is already remembered."""
