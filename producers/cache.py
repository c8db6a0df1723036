"""Answers kept by memory id. One is used only after the service has confirmed its ETag."""

import contextlib
from collections import OrderedDict

from mnemolog.producers.plan import Reply


class ReplyCache:
    """Drops the least recently used. Threads need no lock: a race costs one full answer at most."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._replies: OrderedDict[str, Reply] = OrderedDict()

    def take(self, id: str) -> Reply | None:
        """Removes the entry, so that a memory which the service no longer shows is not kept."""
        return self._replies.pop(id, None)

    def keep(self, id: str, reply: Reply) -> None:
        if self._size and "etag" in reply.headers:
            self._replies[id] = reply
            with contextlib.suppress(KeyError):
                while len(self._replies) > self._size:
                    self._replies.popitem(last=False)

    def clear(self) -> None:
        self._replies.clear()
