"""Finds the service: by argument, then by the environment, then by the local stack's `client.json`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

import orjson

from mnemolog.schemas.errors import NotAuthenticated, SetupRequired
from mnemolog.schemas.home import home_of

_PRINTABLE = re.compile(r"[!-~]+")


@dataclass(frozen=True, slots=True)
class ServiceUrl:
    scheme: str
    host: str
    port: int | None
    netloc: str  # the host and the port, as the Host header has them
    prefix: str  # the path under which a proxy offers the service, if any

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.netloc}"


@dataclass(frozen=True, slots=True)
class Address:
    url: ServiceUrl
    api_key: str = field(repr=False)


class Locator:
    """Reads the environment once, and the file whenever it is asked: a restarted stack may have moved."""

    def __init__(self, url: str | None, api_key: str | None, environ: Mapping[str, str]) -> None:
        given = url or environ.get("MNEMOLOG_URL")
        self._url = _parse(given) if given else None
        # An empty argument is a missing secret, not a wish for the local admin key.
        self._api_key = api_key if api_key is not None else environ.get("MNEMOLOG_API_KEY") or None
        self._environ = {name: environ.get(name, "") for name in ("MNEMOLOG_HOME", "XDG_DATA_HOME")}

    def find(self) -> Address:
        url, api_key = self._url, self._api_key
        if url is None or api_key is None:
            local = self._local()
            if url is None:
                if local is None:
                    raise SetupRequired(
                        "no service was found: run `mnemolog up`, or set MNEMOLOG_URL and MNEMOLOG_API_KEY"
                    )
                url = local.url
            if api_key is None:
                # The local stack's key is an admin's, and goes to that stack alone.
                if local is None or local.url != url:
                    raise NotAuthenticated("no API key for this URL: pass api_key, or set MNEMOLOG_API_KEY")
                api_key = local.api_key
        if not _PRINTABLE.fullmatch(api_key.strip()):
            raise NotAuthenticated("the API key is empty, or holds characters that no key has")
        return Address(url, api_key.strip())

    def _local(self) -> Address | None:
        path = home_of(self._environ) / "client.json"
        try:
            found = orjson.loads(path.read_bytes())
            return Address(_parse(found["url"]), found["api_key"].strip())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise SetupRequired(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise SetupRequired(f"{path} is damaged: run `mnemolog up` to write it again") from None


def _parse(text: str) -> ServiceUrl:
    try:
        url = urlsplit(text.strip().rstrip("/"))
        host, port = (url.hostname or "").encode("idna").decode(), url.port
        extras = url.query or url.fragment or "@" in url.netloc
        if url.scheme not in ("http", "https") or not _PRINTABLE.fullmatch(host) or extras:
            raise ValueError
        prefix = quote(url.path, safe="/%:@!$&'()*+,;=")
    except ValueError:
        raise SetupRequired(
            "the service's URL must look like http://HOST:PORT or https://HOST/PATH"
        ) from None
    netloc = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    return ServiceUrl(url.scheme, host, port, netloc, prefix)
