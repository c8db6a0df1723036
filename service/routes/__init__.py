"""One module of routes for each group of abilities."""
