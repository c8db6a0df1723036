"""Reads one stretch of text, with no state: its facts, entities and cues."""
