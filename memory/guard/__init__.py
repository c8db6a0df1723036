"""The guard on write: it stands around the rules, and holds back what they would have changed."""
