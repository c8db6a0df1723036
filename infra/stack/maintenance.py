"""Runs a home's servers with no service and no workers, for work that nothing may interleave with."""

import json
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager

from mnemolog.infra.settings import Settings, load_settings, variable
from mnemolog.infra.stack.control import Stack
from mnemolog.infra.stack.home import Home, Identity, locked, read_record
from mnemolog.infra.stack.launcher import without_proxy_for_loopback
from mnemolog.infra.stack.parts import StackState
from mnemolog.infra.stack.plan import SERVERS, local_servers, local_settings, make_plan
from mnemolog.infra.stack.ports import Claims
from mnemolog.infra.stack.processes import identify
from mnemolog.infra.stack.software import install
from mnemolog.infra.stack.supervisor import Supervisor
from mnemolog.schemas.errors import SetupRequired


def as_started(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment, over what the home was last started with, less the settings of its own servers."""
    home = Stack(environ).home
    identity = read_record(home.identity, Identity)
    if identity is None or not home.resolved.exists():
        return dict(environ)
    stated = json.loads(home.resolved.read_bytes())
    made = {"service.port"}
    for server in identity.ports.keys() & SERVERS:
        own = local_settings(identity, server)
        address = next(iter(own))
        if stated.get(address) == own[address]:
            made |= own.keys()
    carried = {
        variable(name): value if isinstance(value, str) else json.dumps(value)
        for name, value in stated.items()
        if name not in made and value is not None
    }
    return carried | dict(environ)


@contextmanager
def servers_only(environ: Mapping[str, str], progress: Callable[[str], None]) -> Iterator[Settings]:
    """Stops the stack, and is its launcher meanwhile. The stack is left stopped."""
    stack, given = Stack(environ), load_settings(environ, resolved=False)
    if stack.running():
        progress("Stopping the stack.")
    stack.down()
    if not (wanted := local_servers(given)):
        yield load_settings(environ)
        return
    home, shutdown, myself = Home(given.home), threading.Event(), identify(os.getpid())
    assert myself is not None
    home.create()
    install(given)
    progress(f"Starting {', '.join(wanted)}.")
    # As an interrupt, SIGTERM stops the servers too.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with locked(home.run / "up.lock"), locked(home.launcher_lock), closing(Claims()) as claims:
        home.clear_stop_markers()
        state = StackState(launcher=myself)
        supervisor = Supervisor(home, state, without_proxy_for_loopback(environ), shutdown)
        try:
            plan = make_plan(given, environ, claims, shutdown)
            supervisor.start([part for part in plan.parts if part.name in wanted], [])
            while not supervisor.started:
                if shutdown.wait(0.05):
                    raise SetupRequired(state.failure or "The servers were stopped.")
            yield plan.settings
        finally:
            shutdown.set()
            supervisor.close()
            home.state.unlink(missing_ok=True)  # or `up` would take this process for a launcher
            signal.signal(signal.SIGTERM, previous)
