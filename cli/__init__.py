"""The `mnemolog` command."""
