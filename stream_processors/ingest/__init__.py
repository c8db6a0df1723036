"""The ingest processor: from sealed records to committed decisions."""
