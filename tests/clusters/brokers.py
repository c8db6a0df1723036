"""A Kafka cluster on loopback, from the local stack's own jars."""

import shutil
import subprocess
from contextlib import closing

from mnemolog.infra.settings import load_settings
from mnemolog.infra.stack.home import Identity
from mnemolog.infra.stack.kafka import broker_config, java, properties
from mnemolog.infra.stack.ports import LOOPBACK, Claims, listens
from mnemolog.infra.stack.software import install
from tests.integration.harness import eventually


class Brokers:
    """Each node is a broker and a controller. `configure(port, controller)` gives more settings for one."""

    def __init__(self, folder, count, configure=lambda *_: {}, java_options=()):
        self._folder, self._configure, self._java_options = folder, configure, java_options
        self._software = install(load_settings(resolved=False))
        self._claims = Claims()
        self._ports = {node: (self._claims.pick([]), self._claims.pick([])) for node in range(1, count + 1)}
        self._processes = {}
        self.servers = ",".join(f"{LOOPBACK}:{port}" for port, _ in self._ports.values())

    def __enter__(self):
        count, cluster = len(self._ports), Identity().cluster_id
        voters = ",".join(f"{node}@{LOOPBACK}:{port}" for node, (_, port) in self._ports.items())
        shared = {"controller.quorum.voters": voters, "offsets.topic.replication.factor": count}
        try:
            for node, ports in self._ports.items():
                config = broker_config(*ports) | shared | {"node.id": node} | self._configure(*ports)
                (self._folder / str(node)).mkdir(parents=True)
                (self._folder / str(node) / "server.properties").write_text(properties(config))
                self._run(node, "kafka.tools.StorageTool", "format", "-t", cluster, "-c")
            assert not any(process.wait() for process in self._processes.values()), f"See {self._folder}."
            self.start(*self._ports)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with closing(self._claims):
            for node in self._processes:
                self.kill(node)
                shutil.rmtree(self._folder / str(node) / "data", ignore_errors=True)

    def start(self, *nodes):
        def listening():
            if any(self._processes[node].poll() is not None for node in nodes):
                raise RuntimeError(f"A broker has ended. See its log under {self._folder}.")
            return all(listens(self._ports[node][0]) for node in nodes)

        for node in nodes:
            self._run(node, "kafka.Kafka")
        eventually(listening, 180)

    def kill(self, node):
        self._processes[node].kill()
        self._processes[node].wait()

    def _run(self, node, *arguments):
        folder = self._folder / str(node)
        with (folder / "kafka.log").open("ab") as log:
            command = java(self._software, *self._java_options, *arguments, "server.properties")
            self._processes[node] = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
