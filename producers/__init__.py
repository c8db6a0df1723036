"""What runs inside an agent: the Kafka producer, the HTTP clients, framework adapters and importers."""
