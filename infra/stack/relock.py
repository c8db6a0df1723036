"""Writes the lock anew: `python -m mnemolog.infra.stack.relock`. It needs `mvn` on the path."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from rattler import BuildString, GenericVirtualPackage, PackageName, Version
from rattler.exceptions import SolverError

from mnemolog.infra.settings import load_settings
from mnemolog.infra.stack.download import sha256_of
from mnemolog.infra.stack.lock import DATA, LOCK_FILE, Pinned, conda_channel, solve_conda

_LINUX = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}
_MACOS = {"__unix": "0", "__osx": "12.0"}
OLDEST_SYSTEMS = {"linux-64": _LINUX, "linux-aarch64": _LINUX, "osx-64": _MACOS, "osx-arm64": _MACOS}

# A plugin must use Connect's own copy of these.
_FROM_CONNECT = (
    "org/apache/kafka/",
    "org/slf4j/",
    "com/github/luben/",
    "org/xerial/snappy/",
    "at/yawk/lz4/",
    "org/lz4/",
)


def resolve_jars(name: str) -> list[Pinned]:
    with tempfile.TemporaryDirectory() as folder:
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.7.0:copy-dependencies"
        options = ["-DincludeScope=runtime", "-Dmdep.useRepositoryLayout=true", f"-DoutputDirectory={folder}"]
        subprocess.run(["mvn", "-q", "-B", "-C", "-f", DATA / f"{name}.pom.xml", goal, *options], check=True)
        return [
            Pinned(path=jar.relative_to(folder).as_posix(), size=jar.stat().st_size, sha256=sha256_of(jar))
            for jar in sorted(Path(folder).rglob("*.jar"))
        ]


def resolve_conda(channel: str) -> dict[str, list[Pinned]]:
    solved = {}
    for platform, oldest in OLDEST_SYSTEMS.items():
        system = [
            GenericVirtualPackage(PackageName(k), Version(v), BuildString("0")) for k, v in oldest.items()
        ]
        try:
            solved[platform] = solve_conda(channel, platform, system)
        except SolverError as error:
            print(f"{platform} is left out: {error}".strip(), file=sys.stderr)
    return solved


def _render(groups: dict[str, list[Pinned]]) -> str:
    """One file a line, so that a change reads well in a diff."""
    lines = {
        name: ",\n".join(json.dumps(each.model_dump()) for each in files) for name, files in groups.items()
    }
    return "{\n" + ",\n".join(f'"{name}": [\n{files}\n]' for name, files in lines.items()) + "\n}"


def main() -> None:
    conda = resolve_conda(conda_channel(load_settings(resolved=False).downloads.conda_channel))
    plugin = [jar for jar in resolve_jars("debezium") if not jar.path.startswith(_FROM_CONNECT)]
    jars = {"kafka": resolve_jars("kafka"), "plugins/debezium": plugin}
    LOCK_FILE.write_text(f'{{"conda": {_render(conda)},\n"jars": {_render(jars)}}}\n')


if __name__ == "__main__":
    main()
