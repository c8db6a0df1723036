"""What is derived from what. One rule holds for all of it: it stays while one set of its sources is whole."""
