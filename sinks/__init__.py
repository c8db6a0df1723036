"""The stores. Each can write, erase and verify."""
