"""A real Vault on loopback, with TLS, Raft storage, and the policy that docs/operations.md gives."""

import json
import re
import shutil
import socket
import ssl
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx

from mnemolog.infra.stack.lock import Pinned
from mnemolog.infra.stack.ports import listens
from mnemolog.sinks.keyring.vault_api import VaultAddress
from tests.certificates import Certificates
from tests.integration.harness import eventually
from tests.programs import program

PIN = Pinned(
    path="linux-64/vault-2.0.1-hfc2019e_0.conda",
    size=81_797_914,
    sha256="c76ca68dffd0ef1a685e5261e1e4ab9b40afc7e45ddc599b39cd65eddaef3f95",
)
OPERATIONS = Path(__file__).parents[1] / "docs/operations.md"


class VaultServer:
    def __init__(self, folder):
        self._folder = folder
        self.certificates = Certificates(folder)
        with socket.create_server(("127.0.0.1", 0)) as api, socket.create_server(("127.0.0.1", 0)) as peers:
            self._port, self._cluster_port = api.getsockname()[1], peers.getsockname()[1]
        self.url = f"https://127.0.0.1:{self._port}"
        tls = ssl.create_default_context(cafile=self.certificates.authority)
        self.root = httpx.Client(base_url=f"{self.url}/v1/", verify=tls, trust_env=False, timeout=60)
        self._unseal_key = None

    def __enter__(self):
        pem, cluster = str(self.certificates.server), f"127.0.0.1:{self._cluster_port}"
        listener = {"address": f"127.0.0.1:{self._port}", "cluster_address": cluster}
        config = {
            "storage": {"raft": {"path": str(self._folder / "data"), "performance_multiplier": "1"}},
            "listener": {"tcp": listener | {"tls_cert_file": pem, "tls_key_file": pem}},
            "api_addr": self.url,
            "cluster_addr": f"https://{cluster}",
            "disable_mlock": True,
            "log_level": "warn",
        }
        (self._folder / "data").mkdir()
        (self._folder / "config.json").write_text(json.dumps(config))
        try:
            self.start()
            self.mount("secret")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if hasattr(self, "_process"):
            self._kill()
        self.root.close()
        shutil.rmtree(self._folder / "data")

    def start(self):
        command = [program("vault", PIN, "vault"), "server", f"-config={self._folder / 'config.json'}"]
        with (self._folder / "vault.log").open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        eventually(lambda: listens(self._port))
        if self._unseal_key is None:
            made = self.post("sys/init", {"secret_shares": 1, "secret_threshold": 1}).json()
            self._unseal_key, self.root.headers["X-Vault-Token"] = made["keys"][0], made["root_token"]
        self._unseal()

    def post(self, path, body):
        return self.root.post(path, json=body).raise_for_status()

    def mount(self, name, version=2):
        self.post(f"sys/mounts/{name}", {"type": "kv", "options": {"version": str(version)}})
        eventually(lambda: self.root.get(f"{name}/config").status_code in (200, 404))

    def address(self, mount="secret"):
        """A new, empty place, with a token that reaches only it."""
        folder = f"keyring-{uuid.uuid4().hex[:8]}"
        return VaultAddress(
            self.url, mount, folder, self.token(mount, folder), ca_file=self.certificates.authority
        )

    def token(self, mount, folder):
        policy = re.search(r"```hcl\n(.*?)```", OPERATIONS.read_text(), re.DOTALL)[1]
        policy = policy.replace('"secret/', f'"{mount}/').replace("/mnemolog/", f"/{folder}/")
        self.post(f"sys/policies/acl/{folder}", {"policy": policy})
        made = self.post("auth/token/create", {"policies": [folder], "no_default_policy": True})
        return made.json()["auth"]["client_token"]

    @contextmanager
    def killed(self):
        self._kill()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def sealed(self):
        self.post("sys/seal", {})
        try:
            yield
        finally:
            self._unseal()

    def _kill(self):
        self._process.kill()
        self._process.wait()

    def _unseal(self):
        self.post("sys/unseal", {"key": self._unseal_key})
        eventually(lambda: self.root.get("sys/health").status_code == 200)


def environment(address):
    names = ("url", "mount", "folder", "token", "ca_file")
    return {f"MNEMOLOG_KEYRING_{name.upper()}": str(getattr(address, name)) for name in names}
