"""What a company must be able to prove: erasure, the hash chain, replay, recovery and export."""
