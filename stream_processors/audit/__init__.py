"""What keeps the log honest and useful: checkpoints, verifying, replay, reconciling and recovery."""
