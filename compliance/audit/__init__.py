"""The hash chain: its checkpoints, their verification, and the audit trail."""
