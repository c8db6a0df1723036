"""The service's metrics, for Prometheus."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from mnemolog.schemas.access import DEFAULT_TENANT
from mnemolog.schemas.errors import NotPermitted
from mnemolog.service.context import Reader, Wired

router = APIRouter(tags=["Operations"])


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def get_metrics(reader: Reader, context: Wired) -> Response:
    """They count all tenants together, so they need a key of the default tenant, the operator's."""
    if reader.tenant != DEFAULT_TENANT or reader.user_hash is not None:
        raise NotPermitted(f"Metrics need a key of the tenant {DEFAULT_TENANT}, not limited to one user.")
    return Response(generate_latest(context.gauges), media_type=CONTENT_TYPE_PLAIN_0_0_4)
