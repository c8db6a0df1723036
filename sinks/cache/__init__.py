"""What Valkey holds. All of it is sealed, and none of it is the only copy of a memory."""
