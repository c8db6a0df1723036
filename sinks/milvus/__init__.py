"""The vector index. It holds opaque ids, keyed hashes, times and masked vectors, and nothing else.

Importing this loads neither pymilvus nor gRPC.
"""

from mnemolog.sinks.milvus.index import VectorIndex
from mnemolog.sinks.milvus.rows import Tag, VectorFilter, VectorRow

__all__ = ["Tag", "VectorFilter", "VectorIndex", "VectorRow"]
