"""The log of a service or a worker: standard error, with no user's text."""

import logging
from datetime import UTC, datetime

import orjson

from mnemolog.schemas.errors import describe_failure


class Lines(logging.Formatter):
    """An exception shows as its type and place: another library's message might hold a user's text."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
        }
        if record.exc_info and record.exc_info[1] is not None:
            fields["error"] = describe_failure(record.exc_info[1])
        return orjson.dumps(fields).decode() if self._as_json else " ".join(fields.values())


def start_logging(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("mnemolog").setLevel(logging.INFO)
    # It warns at each attempt to connect; the processors report an outage once.
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
