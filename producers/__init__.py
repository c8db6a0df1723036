"""What runs inside an agent: the producer, the HTTP clients and the file readers."""
