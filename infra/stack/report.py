"""How a home's stack is: what its launcher knows of the processes, and what its service knows of the rest."""

import httpx
from pydantic import BaseModel, ValidationError

from mnemolog.infra.disk import disk_health
from mnemolog.infra.stack.home import ClientFile, Home, read_record
from mnemolog.infra.stack.parts import PartState, read_state
from mnemolog.schemas.errors import SetupRequired
from mnemolog.schemas.status import Part, Pending, Status


class PartReport(BaseModel):
    """A part with no process of ours (the connector, an outside server) has only `healthy` and `detail`."""

    healthy: bool
    state: str | None = None
    pid: int | None = None
    port: int | None = None
    restarts: int | None = None
    detail: str | None = None


class Report(BaseModel):
    running: bool
    healthy: bool
    cause: str | None  # of a stack that runs and is not healthy
    home: str
    url: str | None
    launcher_pid: int | None
    parts: dict[str, PartReport]
    pending: Pending
    held: int | None  # the writes and proposals that wait for a review

    def process_faults(self) -> list[str]:
        """Connect needs the two servers that it stands between, so it comes after them."""
        return [
            f"{name} is {part.state}. {part.detail or '`mnemolog up --detach` starts it.'}"
            for name, part in sorted(
                self.parts.items(), key=lambda each: each[0] not in ("kafka", "postgres")
            )
            if part.state not in (None, "ready")
        ]


def client_file(home: Home) -> ClientFile:
    if client := read_record(home.client, ClientFile):
        return client
    raise SetupRequired(f"No stack has been started in {home.root}. Run `mnemolog up --detach`.")


def report(home: Home) -> Report:
    state, client = read_state(home), read_record(home.client, ClientFile)
    running = state is not None and state.launcher.alive
    parts = {name: _describe(part, running) for name, part in state.parts.items()} if state else {}
    status = Status(healthy=False, parts={}, pending=Pending(events=None, vectors=None))
    if client and "service" in parts and parts["service"].pid:
        status = _ask_service(client, status)
        for name, health in status.parts.items():
            part = parts.setdefault(name, PartReport(healthy=True))
            part.healthy &= health.healthy
            part.detail = part.detail or health.detail
    if not (disk := disk_health(home.root)).healthy:
        parts["disk"] = PartReport(healthy=False, detail=disk.detail)
    found = Report(
        running=running,
        cause=None,
        healthy=running
        and state is not None
        and state.started
        and all(each.healthy for each in parts.values()),
        home=str(home.root),
        url=client.url if client else None,
        launcher_pid=state.launcher.pid if state and running else None,
        parts=parts,
        pending=status.pending,
        held=status.held,
    )
    causes = [
        disk.detail and f"disk: {disk.detail}",
        *(found.process_faults() if running else ()),
        status.cause,
    ]
    found.cause = next(filter(None, causes), None)
    return found


def _describe(part: PartState, supervised: bool) -> PartReport:
    alive = part.alive
    if not supervised:
        phase = "orphaned" if alive else "stopped"
    else:
        phase = "restarting" if part.phase == "ready" and not alive else part.phase
    return PartReport(
        healthy=phase == "ready",
        state=phase,
        pid=part.process.pid if part.process and alive else None,
        port=part.port,
        restarts=part.restarts,
        detail="Its launcher is gone. Run `mnemolog up` or `down`." if phase == "orphaned" else part.fault,
    )


def _ask_service(client: ClientFile, unknown: Status) -> Status:
    headers = {"Authorization": f"Bearer {client.api_key}"}
    try:
        answer = httpx.get(f"{client.url}/v1/status", headers=headers, timeout=15, trust_env=False)
        return Status.model_validate_json(answer.content)
    except httpx.HTTPError:
        detail = "It does not answer."
    except ValidationError:
        detail = f"/v1/status answered {answer.status_code}."
    return unknown.model_copy(
        update={"parts": {"service": Part(healthy=False, detail=detail)}, "cause": f"service: {detail}"}
    )
