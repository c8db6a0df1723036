"""`python -m tests.with_stack COMMAND...` runs tests that have an environment of their own on a real stack.

They find it by MNEMOLOG_URL and MNEMOLOG_API_KEY, an admin's in a new tenant. With MNEMOLOG_TEST_HOME, that
home's stack is used and left running.
"""

import os
import signal
import subprocess
import sys
import uuid
from tempfile import TemporaryDirectory

from tests.integration.conftest import STACK_ENVIRONMENT
from tests.integration.harness import Stack

# As an interrupt, SIGTERM lets the stack be stopped.
signal.signal(signal.SIGTERM, signal.default_int_handler)
kept = os.environ.get("MNEMOLOG_TEST_HOME")
with TemporaryDirectory() as folder:
    stack = Stack(kept or f"{folder}/home", STACK_ENVIRONMENT)
    try:
        stack.start()
        key = stack.key(f"t-{uuid.uuid4().hex[:12]}", "tester", "admin")
        status = subprocess.call(
            sys.argv[1:], env=stack.env | {"MNEMOLOG_URL": stack.url, "MNEMOLOG_API_KEY": key}
        )
        if status:
            print(stack.log_ends())
    finally:
        if not kept:
            stack.stop()
sys.exit(status)
