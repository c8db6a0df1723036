"""Swagger UI over the OpenAPI document, from the service's own files."""

from importlib.resources import files

from fastapi import APIRouter
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse

from mnemolog.schemas.errors import NotFound

router = APIRouter(include_in_schema=False)

_ASSETS = ("swagger-ui-bundle.js", "swagger-ui.css", "favicon.png")


@router.get("/docs")
async def page() -> HTMLResponse:
    script, style, icon = (f"docs/{name}" for name in _ASSETS)
    return get_swagger_ui_html(
        openapi_url="openapi.json",
        title="mnemolog API",
        swagger_js_url=script,
        swagger_css_url=style,
        swagger_favicon_url=icon,
        swagger_ui_parameters={"validatorUrl": None},
    )


@router.get("/docs/")
async def with_a_slash() -> RedirectResponse:
    return RedirectResponse("../docs")


@router.get("/docs/{name}")
async def asset(name: str) -> FileResponse:
    if name not in _ASSETS:
        raise NotFound("There is no such file.")
    return FileResponse(str(files("fastapi_offline") / "static" / name))
