"""Finds memories: in the cache, Postgres, Valkey and Milvus."""
