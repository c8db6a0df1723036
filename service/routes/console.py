"""The console's files. They have no data, so they need no key; the pages call the API with one."""

from importlib.resources import files

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from mnemolog.schemas.errors import NotFound

router = APIRouter(prefix="/console", include_in_schema=False)

_FILES = {file.name: file for file in files("mnemolog.service").joinpath("console").iterdir()}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # Nothing from outside, no inline script, and no string ever parsed as markup.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@router.get("")
async def entrance() -> Response:
    return RedirectResponse("console/")  # relative, so that it also works under a proxy's prefix


@router.get("/{name:path}")
def file(name: str) -> Response:
    name = name or "index.html"
    if name not in _FILES:
        raise NotFound("There is no such file.")
    return Response(_FILES[name].read_bytes(), headers=_HEADERS, media_type=_TYPES[name.rpartition(".")[2]])
