"""The runtime, and one module or folder for each Faust processor."""
