"""One module for each group of abilities. The application mounts every module's `router`."""
