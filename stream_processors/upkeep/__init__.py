"""The upkeep processor: forgetting and consolidation, a subject at a time."""
