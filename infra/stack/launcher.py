"""The process that owns a home's stack, from its start until it is told to stop."""

import logging
import os
import shutil
import signal
import sys
import threading
from collections.abc import Mapping
from contextlib import closing, suppress

from mnemolog.infra.settings import load_settings
from mnemolog.infra.stack.home import Home, locked
from mnemolog.infra.stack.parts import StackState, end_orphans, read_state
from mnemolog.infra.stack.plan import make_plan
from mnemolog.infra.stack.ports import LOOPBACK, Claims
from mnemolog.infra.stack.processes import identify
from mnemolog.infra.stack.supervisor import Supervisor, log
from mnemolog.schemas.errors import MnemologError

LOG_BYTES = 10 << 20
_ROUND_SECONDS = 2.0


def launch(environ: Mapping[str, str]) -> int:
    given = load_settings(environ, resolved=False)
    home, shutdown = Home(given.home), threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Not in the handler itself: the interrupted thread may hold the event's lock.
        signal.signal(each, lambda *_: threading.Thread(target=shutdown.set).start())
    myself = identify(os.getpid())
    assert myself is not None
    with locked(home.launcher_lock), closing(Claims()) as claims:
        # The old state file is the only record of the orphans, so it is replaced after they have ended.
        if orphans := end_orphans(read_state(home)):
            log.warning("Ended %d parts that an earlier launcher left behind", orphans)
        home.clear_stop_markers()
        state = StackState(launcher=myself)
        supervisor = Supervisor(home, state, without_proxy_for_loopback(environ), shutdown)
        try:
            plan = make_plan(given, environ, claims, shutdown)
            supervisor.start(plan.parts, plan.steps)
            while not shutdown.wait(_ROUND_SECONDS):
                _trim_logs(home)
        except MnemologError as error:
            supervisor.fail(str(error))
        finally:
            shutdown.set()
            supervisor.close()
            log.info("Stopped")
    return 1 if state.failure else 0


def without_proxy_for_loopback(environ: Mapping[str, str]) -> dict[str, str]:
    """gRPC and the HTTP clients would send even loopback traffic to a company's proxy."""
    given = environ.get("no_proxy") or environ.get("NO_PROXY")
    direct = given if given == "*" else ",".join(filter(None, (given, LOOPBACK, "localhost")))
    return {**environ, "no_proxy": direct, "NO_PROXY": direct}


def _trim_logs(home: Home) -> None:
    """Parts hold their logs open for appending, so a long one is copied and emptied, not renamed."""
    with suppress(OSError):
        for file in home.log("launcher").parent.glob("*.log"):
            if file.stat().st_size > LOG_BYTES:
                shutil.copyfile(file, file.with_suffix(".log.1"))
                os.truncate(file, 0)


if __name__ == "__main__":
    os.umask(0o077)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    logging.getLogger("mnemolog.kafka.admin").propagate = False
    sys.exit(launch(dict(os.environ)))
