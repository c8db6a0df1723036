"""The keyring's store for several hosts: a KV version 2 engine of Vault or OpenBao."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress

import orjson

from mnemolog.schemas.errors import InvalidRequest, ServiceUnavailable
from mnemolog.sinks.keyring.store import MOVING, Item, Result, Value
from mnemolog.sinks.keyring.vault_api import CONNECTIONS, Outdated, VaultAddress, VaultApi

_LONGEST_PATH = 1000
_KEPT_VERSIONS = 10  # Vault's default


class VaultStore:
    """Only the process that moves a keyring here passes `moving`: others are refused until it is done."""

    def __init__(self, address: VaultAddress, *, moving: bool = False) -> None:
        self._api = VaultApi(address)
        self._address = address
        self._moving = moving
        self._checked = False
        self._pool = ThreadPoolExecutor(CONNECTIONS, "keyring")

    def get(self, path: str) -> Value | None:
        self._check()
        return self._read(path)[0]

    def put(self, path: str, value: Value) -> None:
        version = self._write(path, value, {})
        if older := list(range(max(1, version - _KEPT_VERSIONS), version)):
            self._api.call("POST", self._at("destroy", path), {"versions": older})

    def create(self, path: str, value: Value) -> Value:
        version = 0
        while True:
            with suppress(Outdated):
                self._write(path, value, {"cas": version})
                stored: Value = orjson.loads(orjson.dumps(value))
                return stored
            present, version = self._read(path)
            if present is not None:
                return present

    def delete(self, path: str) -> None:
        self._check()
        # Deleting under data/ would only hide the newest version. This destroys them all.
        self._api.call("DELETE", self._at("metadata", path))

    def discard(self, path: str, value: Value) -> None:
        self._check()
        present, version = self._read(path)
        if present == value:
            # The path stays, so that whatever is written next gets another version than this one.
            self._api.call("POST", self._at("destroy", path), {"versions": [version]})

    def names(self, folder: str) -> list[str]:
        return self._list(self._at("metadata", folder))

    def paths(self) -> list[str]:
        return self._list(f"metadata/{self._address.folder}")

    def batch(self) -> AbstractContextManager[None]:
        return nullcontext()

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Vault has no call for several entries, but it commits concurrent writes together."""
        items = list(items)
        return list(self._pool.map(work, items) if len(items) > 1 else map(work, items))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._api.close()

    def _read(self, path: str) -> tuple[Value | None, int]:
        """The value, and the version that a write must name to follow it."""
        found = self._api.call("GET", self._at("data", path)) if _fits(path) else None
        if found is None:
            return None, 0
        if found["data"] is not None:
            return orjson.loads(found["data"]["json"]), found["metadata"]["version"]
        if found["metadata"]["destroyed"]:
            return None, found["metadata"]["version"]
        raise ServiceUnavailable(
            f"The keyring's entry {_escape(path)} was deleted from outside: run `vault kv undelete` on it."
        )

    def _write(self, path: str, value: Value, options: dict[str, int]) -> int:
        self._check()
        if not _fits(path):
            raise InvalidRequest(f"A path in the keyring may have {_LONGEST_PATH} characters.")
        # As one string, since Vault rounds large numbers.
        body = {"data": {"json": orjson.dumps(value).decode()}, "options": options}
        return int(self._api.call("POST", self._at("data", path), body)["version"])

    def _list(self, place: str) -> list[str]:
        self._check()
        names = []
        for key in (self._api.call("GET", f"{place}/?list=true") or {"keys": []})["keys"]:
            name = _unescape(key.removesuffix("/"))
            if key.endswith("/"):
                names += [f"{name}/{inner}" for inner in self._list(f"{place}/{key[:-1]}")]
            else:
                names.append(name)
        return sorted(names)

    def _at(self, operation: str, path: str) -> str:
        return f"{operation}/{self._address.folder}/{_escape(path)}"

    def _check(self) -> None:
        if self._checked:
            return
        config, mount = self._api.call("GET", "config") or {}, self._address.mount
        # Version 1 takes the same calls, and ignores check-and-set.
        if "cas_required" not in config:
            raise ServiceUnavailable(f"The keyring needs a KV engine of version 2, and {mount} is not one.")
        if config["cas_required"] or config.get("delete_version_after", "0s") != "0s":
            raise ServiceUnavailable(
                f"The keyring needs `vault write {mount}/config cas_required=false delete_version_after=0s`."
            )
        if not self._moving and self._read(MOVING)[0] is not None:
            raise ServiceUnavailable("The keyring is only partly in Vault: run `mnemolog keyring move`.")
        self._checked = True


def _escape(path: str) -> str:
    """Paths have ids from requests, and in a URL `..`, `?` or an empty part would name another entry."""

    def spelled(found: re.Match[str]) -> str:
        return "".join(f"~{byte:02x}" for byte in found[0].encode(errors="surrogatepass"))

    return "/".join(re.sub(r"[^A-Za-z0-9_-]", spelled, part) or "~" for part in path.split("/"))


def _unescape(part: str) -> str:
    def read(found: re.Match[str]) -> str:
        return bytes.fromhex(found[0].replace("~", "")).decode(errors="surrogatepass")

    return "" if part == "~" else re.sub(r"(~[0-9a-f]{2})+", read, part)


def _fits(path: str) -> bool:
    return len(_escape(path)) <= _LONGEST_PATH
