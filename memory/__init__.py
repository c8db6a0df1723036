"""Pure decisions: compare-and-swap, versions, corrections, commands and aging. No I/O."""
