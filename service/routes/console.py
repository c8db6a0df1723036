"""The console's files. They have no data, so they need no key; the pages call the API with one."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from mnemolog.schemas.errors import NotFound

router = APIRouter(include_in_schema=False)


def _walk(folder: Traversable, prefix: str = "") -> Iterator[tuple[str, Traversable]]:
    for entry in folder.iterdir():
        yield from (
            _walk(entry, f"{prefix}{entry.name}/") if entry.is_dir() else [(prefix + entry.name, entry)]
        )


_FILES = dict(_walk(files("mnemolog.service").joinpath("console")))
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # Nothing from outside, nothing inline, and no string ever parsed as markup.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@router.get("/")
@router.get("/console")
async def entrance() -> Response:
    return RedirectResponse("console/")  # relative, so that it also works under a proxy's prefix


@router.get("/console/{name:path}")
def file(name: str) -> Response:
    name = name or "index.html"
    if name not in _FILES:
        raise NotFound("There is no such file.")
    media_type = _TYPES.get(name.rpartition(".")[2], "text/plain")
    return Response(_FILES[name].read_bytes(), headers=_HEADERS, media_type=media_type)
