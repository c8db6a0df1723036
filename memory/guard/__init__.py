"""The guard's decisions: which writes wait for review, and which source may overrule which."""
