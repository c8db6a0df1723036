"""The pure side of upkeep: how memories age, what is derived from them, and how it is worded."""
