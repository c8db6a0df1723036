"""Pure rules: no I/O. Time, ids and policy come in as data."""
