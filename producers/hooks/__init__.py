"""Claude Code's hooks: their entries in its settings, and what each does when it is called."""
