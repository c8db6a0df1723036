"""Installs the pinned servers into the cache, once for all homes. Afterwards it needs no network."""

import asyncio
import hashlib
import platform
import shutil
import sys
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from mnemolog.infra.settings import Settings
from mnemolog.infra.stack.home import locked
from mnemolog.infra.stack.lock import SPECS, Pinned, conda_channel, digest, read_lock, solve_conda
from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired

_PLATFORMS = {
    ("linux", "x86_64"): "linux-64",
    ("linux", "aarch64"): "linux-aarch64",
    ("darwin", "x86_64"): "osx-64",
    ("darwin", "arm64"): "osx-arm64",
}
_COMPLETE = ".complete"


@dataclass(frozen=True, slots=True)
class Software:
    """Each folder is named for its content, so a new release never changes one that is in use."""

    prefix: Path
    jars: Path

    def program(self, name: str) -> str:
        return str(self.prefix / ("lib/jvm/bin" if name == "java" else "bin") / name)


def locate(cache: Path) -> Software:
    lock = read_lock()
    packages = lock.conda.get(_platform())
    version = digest(packages) if packages else hashlib.sha256(repr(SPECS).encode()).hexdigest()[:12]
    jars = digest([jar for group in lock.jars.values() for jar in group])
    return Software(cache / "servers" / f"{_platform()}-{version}", cache / "servers" / f"jars-{jars}")


def install(settings: Settings) -> Software:
    software = locate(settings.cache)
    if all((folder / _COMPLETE).exists() for folder in (software.prefix, software.jars)):
        return software
    software.prefix.parent.mkdir(parents=True, exist_ok=True)
    with locked(software.prefix.parent / "install.lock"):
        for folder, step in ((software.prefix, _install_servers), (software.jars, _install_jars)):
            if not (folder / _COMPLETE).exists():
                step(software, settings)
                (folder / _COMPLETE).touch()
    return software


def _platform() -> str:
    if found := _PLATFORMS.get((sys.platform, platform.machine())):
        return found
    raise SetupRequired("The local stack runs on Linux and macOS, on x86-64 and ARM64. On Windows, use WSL.")


def _install_servers(software: Software, settings: Settings) -> None:
    install_packages("Postgres, Valkey and Java", read_lock().conda, SPECS, software.prefix, settings)


def install_packages(
    title: str, pins: Mapping[str, list[Pinned]], specs: Sequence[str], prefix: Path, settings: Settings
) -> None:
    """A platform with no pins gets what meets `specs`, checked against the channel's own hashes."""
    from mnemolog.infra.stack.download import Download, fetch_all

    channel = conda_channel(settings.downloads.conda_channel)
    packages = pins.get(_platform()) or _solve_here(channel, specs)
    staging = prefix.with_name(prefix.name + ".downloads")
    fetch_all(
        title,
        [
            Download(f"{channel}/{each.path}", each.sha256, each.size, staging / each.file_name)
            for each in packages
        ],
    )
    print("Unpacking them", file=sys.stderr)
    # Programs have their prefix written into them, so it cannot be built aside and renamed.
    for leftover in (prefix, staging / "unpacked"):
        shutil.rmtree(leftover, ignore_errors=True)
    _link(packages, staging, prefix)
    shutil.rmtree(staging)


def _solve_here(channel: str, specs: Sequence[str]) -> list[Pinned]:
    from rattler import VirtualPackage
    from rattler.exceptions import GatewayError, SolverError

    try:
        return solve_conda(channel, _platform(), VirtualPackage.detect(), specs)
    except (GatewayError, SolverError) as error:
        raise ServiceUnavailable(f"Cannot find the servers for {_platform()}: {error}") from None


def _link(packages: Sequence[Pinned], staging: Path, prefix: Path) -> None:
    import rattler
    from rattler.exceptions import InstallerError

    records = []
    for each in packages:
        name, version, build = each.file_name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
        subdir = each.path.partition("/")[0]
        record = rattler.PackageRecord(name, version, rattler.BuildString(build), 0, subdir)
        url = (staging / each.file_name).as_uri()
        records.append(rattler.RepoDataRecord(record, each.file_name, url, staging.as_uri()))
    try:
        asyncio.run(rattler.install(records, prefix, cache_dir=staging / "unpacked", show_progress=False))
    except InstallerError as error:
        raise SetupRequired(f"Cannot unpack the servers into {prefix}: {error}") from None


def _install_jars(software: Software, settings: Settings) -> None:
    """Fetches what Maven resolved for the lock. Maven itself would run plugins that no hash covers."""
    from mnemolog.infra.stack.download import Download, fetch_all

    repository = settings.downloads.maven_repository or _maven_central(software.prefix)
    downloads = [
        Download(f"{repository}/{jar.path}", jar.sha256, jar.size, software.jars / group / jar.file_name)
        for group, jars in read_lock().jars.items()
        for jar in jars
    ]
    fetch_all("Kafka and Debezium", downloads)


def _maven_central(prefix: Path) -> str:
    """The repository that the pinned Maven uses by default, from the POM that all others inherit."""
    with zipfile.ZipFile(next(prefix.glob("opt/maven/lib/maven-model-builder-*.jar"))) as jar:
        pom = ElementTree.fromstring(jar.read("org/apache/maven/model/pom-4.0.0.xml"))
    return pom.findtext("{*}repositories/{*}repository/{*}url", "").rstrip("/")
