"""Generates `contracts/` and the reference tables in `docs/`: `python -m mnemolog.cli.reference`."""
