"""The distil processor: a chat model reads each finished conversation session for facts and a summary."""
