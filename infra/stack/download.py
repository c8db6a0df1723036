"""Downloads that resume, and whose hashes are checked before a file gets its name."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import requests
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.schemas.network import backoff

ATTEMPTS = 4
_ADVICE = (
    "Run `mnemolog up` again to resume. Behind a proxy, set HTTPS_PROXY and REQUESTS_CA_BUNDLE; for a "
    "mirror, MNEMOLOG_DOWNLOADS_CONDA_CHANNEL and MNEMOLOG_DOWNLOADS_MAVEN_REPOSITORY."
)


@dataclass(frozen=True, slots=True)
class Download:
    url: str
    sha256: str
    size: int
    target: Path

    @property
    def partial(self) -> Path:
        return self.target.with_name(self.target.name + ".part")

    @property
    def received(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0

    @property
    def host(self) -> str:
        """Messages name only this much of the URL, since a mirror's may hold a token."""
        return urlsplit(self.url).hostname or "the mirror"


def sha256_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def fetch_all(title: str, downloads: Sequence[Download]) -> None:
    console = Console(stderr=True)
    total = sum(each.size for each in downloads)
    if not console.is_terminal:
        console.print(f"Downloading {title} ({total / 1e6:.0f} MB)", highlight=False)
    columns = (
        "{task.description}",
        BarColumn(),
        DownloadColumn(),
        TransferSpeedColumn(),
        TimeRemainingColumn(),
    )
    cancel = threading.Event()
    with (
        Progress(*columns, console=console, disable=not console.is_terminal) as bar,
        ThreadPoolExecutor(6) as pool,
    ):
        task = bar.add_task(title, total=total)
        largest_first = sorted(downloads, key=lambda each: -each.size)
        futures = [pool.submit(fetch, each, lambda n: bar.advance(task, n), cancel) for each in largest_first]
        try:
            for future in as_completed(futures):
                future.result()
        finally:
            cancel.set()


def fetch(download: Download, advance: Callable[[int], None], cancel: threading.Event) -> None:
    """Gives up after `ATTEMPTS` tries in a row that got no further. What arrived is kept for the next run."""
    if download.target.exists() and sha256_of(download.target) == download.sha256:
        advance(download.size)
        return
    download.target.parent.mkdir(parents=True, exist_ok=True)
    furthest = download.received
    advance(furthest)
    failures, may_be_stale = 0, furthest > 0
    while not cancel.is_set():
        try:
            if download.received < download.size:
                _transfer(download, advance, cancel)
        except requests.RequestException as error:
            failures = 0 if download.received > furthest else failures + 1
            furthest = max(furthest, download.received)
            if failures == ATTEMPTS:
                answer = error.response
                cause = type(error).__name__ if answer is None else f"HTTP {answer.status_code}"
                raise ServiceUnavailable(
                    f"Cannot download {download.target.name} from {download.host} ({cause}). {_ADVICE}"
                ) from None
            cancel.wait(backoff(failures, first=0.5, most=10.0))
            continue
        if cancel.is_set():
            return
        if sha256_of(download.partial) == download.sha256:
            download.partial.replace(download.target)
            return
        advance(-download.received)
        download.partial.unlink()
        if not may_be_stale:
            raise SetupRequired(
                f"{download.target.name} from {download.host} does not have its pinned SHA-256, and was "
                "discarded. Check the mirror or proxy."
            )
        may_be_stale = False


def _transfer(download: Download, advance: Callable[[int], None], cancel: threading.Event) -> None:
    received = download.received
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={received}-"} if received else {})
    with requests.get(download.url, headers=headers, stream=True, timeout=(15, 120)) as answer:
        if answer.status_code == 416:  # The server's file is shorter than ours: the hash will say so.
            return
        answer.raise_for_status()
        resumed = answer.status_code == 206
        if not resumed:
            advance(-received)
        with download.partial.open("ab" if resumed else "wb") as file:
            for chunk in answer.iter_content(1 << 16):
                file.write(chunk)
                advance(len(chunk))
                if cancel.is_set() or file.tell() > download.size:
                    return
