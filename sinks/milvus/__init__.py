"""The vector index. It has opaque ids, keyed hashes, times and masked vectors, and nothing else.

Importing this loads neither pymilvus nor gRPC.
"""

from mnemolog.sinks.milvus.columns import Tag, VectorFilter, VectorRow
from mnemolog.sinks.milvus.index import VectorIndex

__all__ = ["Tag", "VectorFilter", "VectorIndex", "VectorRow"]
