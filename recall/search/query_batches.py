"""Embeds the queries that arrive together in one call."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_AT_ONCE = 32
# A call that takes longer is on a document, or is waiting for an endpoint. The next one starts beside it.
PATIENCE_SECONDS = 0.02


class Batches(Generic[Item, Result]):
    """An item starts at once if no call is running. Else it joins those that wait for the next call."""

    def __init__(self, work: Callable[[Sequence[Item]], Sequence[Result]], pool: ThreadPoolExecutor) -> None:
        self._work, self._pool = work, pool
        self._waiting: deque[tuple[Item, Future[Result]]] = deque()
        self._lock, self._running = threading.Lock(), threading.Lock()

    def submit(self, item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        with self._lock:
            self._waiting.append((item, future))
            if len(self._waiting) % MOST_AT_ONCE == 1:  # it opens a batch
                self._pool.submit(self._run)
        return future

    def _run(self) -> None:
        has_turn = self._running.acquire(timeout=PATIENCE_SECONDS)
        with self._lock:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), MOST_AT_ONCE))]
        batch = [(item, future) for item, future in batch if future.set_running_or_notify_cancel()]
        try:
            results = self._work([item for item, _ in batch]) if batch else ()
        except Exception as error:  # noqa: BLE001
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
        finally:
            if has_turn:
                self._running.release()
