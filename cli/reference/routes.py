"""The table of routes, each with the roles that may call it."""

from collections import defaultdict

from fastapi.routing import APIRoute

from mnemolog.schemas.access import ABILITIES
from mnemolog.service.app import routers


def route_reference() -> str:
    groups = defaultdict(list)
    for route in (route for router in routers() for route in router.routes):
        if isinstance(route, APIRoute) and route.include_in_schema:
            groups[str(route.tags[0])].append(_row(route))
    tables = (
        "\n".join((f"### {tag}\n", "| Call | Roles | Does |", "|---|---|---|", *rows, ""))
        for tag, rows in sorted(groups.items())
    )
    return "\n".join(("## Routes\n", *tables))


def _row(route: APIRoute) -> str:
    needs = {getattr(each.call, "__name__", "") for each in route.dependant.dependencies}
    roles = [role for role, abilities in ABILITIES.items() if needs & {f"may_{each}" for each in abilities}]
    who = "any" if len(roles) == len(ABILITIES) else ", ".join(roles) or "no key"
    does = " ".join(route.description.partition("\n\n")[0].split())
    return f"| `{min(route.methods or ())} {route.path}` | {who} | {does} |"
