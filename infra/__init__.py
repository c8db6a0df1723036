"""Settings, wiring, topics, the Debezium connector and the local stack."""
