"""mnemolog: a memory service for AI agents."""
