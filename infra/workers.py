"""The processors' names, and how the local stack shares them among its processes."""

LOCAL_GROUPS: dict[str, tuple[str, ...]] = {
    "ingest": ("ingest",),
    "embed": ("embed",),
    "sinks": ("milvus", "cache", "erasure", "archive", "audit", "check", "upkeep", "distil"),
}
# These are left out while no chat model is set.
WITH_CHAT_MODEL = ("check", "distil")
PROCESSORS = tuple(name for group in LOCAL_GROUPS.values() for name in group)
