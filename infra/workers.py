"""The processors' names, and how the local stack shares them among its processes."""

LOCAL_GROUPS: dict[str, tuple[str, ...]] = {
    "ingest": ("ingest",),
    "embed": ("embed",),
    "sinks": ("milvus", "cache", "erasure", "archive", "audit", "check"),
}
PROCESSORS = tuple(name for group in LOCAL_GROUPS.values() for name in group)
