"""What talks to Kafka itself: the producer, an outside sink, and the readers of a company's own topics."""
