"""The log of a service or a worker: standard error, with no user's text."""

import logging


def start_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("mnemolog").setLevel(logging.INFO)
