"""Erasure: `steps` gives the order and what each step guarantees; `processor` drives it."""

from typing import Any


def Erase(stores: Any) -> Any:
    from mnemolog.schemas.erasure import Terms
    from mnemolog.stream_processors.erasure.processor import Erase

    return Erase(stores, Terms(28, 30, 365, 3600, True))
