"""Events, memories, outcomes, topics, the sealed envelope and errors. No I/O."""
