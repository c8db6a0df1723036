"""Closes a connection whose client has stalled within a request. Uvicorn times only the pause between two."""

import asyncio
from collections.abc import Callable

from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 25.0


class _Flow(FlowControl):
    """Tells when the application asks for more of a body, which the client could not send until then."""

    def __init__(self, transport: asyncio.Transport, on_resume: Callable[[], None]) -> None:
        super().__init__(transport)
        self._on_resume = on_resume

    def resume_reading(self) -> None:
        super().resume_reading()
        self._on_resume()


class Connection(HttpToolsProtocol):
    """A request's headers have `STALL_SECONDS` in all, and its body that long for each piece."""

    on_close: Callable[[], None] | None = None
    _stall: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(transport, self._reset_clock)
        self._start_clock()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_clock()
        super().connection_lost(exc)
        if self.on_close:
            self.on_close()

    def data_received(self, data: bytes) -> None:
        self._start_clock()
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._start_clock()
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._reset_clock()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._stop_clock()
        super().on_message_complete()
        if self.cycle.response_complete:  # it was refused unread, so uvicorn's own clock has been stopped
            self._start_clock()

    def _start_clock(self) -> None:
        self._stall = self._stall or self.loop.call_later(STALL_SECONDS, self._time_is_up)

    def _reset_clock(self) -> None:
        if self._stall:
            self._stop_clock()
            self._start_clock()

    def _stop_clock(self) -> None:
        if self._stall:
            self._stall.cancel()
            self._stall = None

    def _time_is_up(self) -> None:
        self._stall, cycle = None, self.cycle
        answering = cycle is not None and not cycle.response_complete
        if answering and (not cycle.more_body or self.flow.read_paused or cycle.waiting_for_100_continue):
            self._start_clock()  # the client is waiting for us
        else:
            self.transport.close()
