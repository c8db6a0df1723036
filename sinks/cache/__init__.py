"""What Valkey has. All of it is sealed, and none of it is the only copy of a memory."""
