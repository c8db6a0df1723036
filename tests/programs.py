"""Programs that only tests need, from conda-forge. They are installed into the cache at their first use."""

from mnemolog.infra.settings import load_settings
from mnemolog.infra.stack.home import locked
from mnemolog.infra.stack.software import install_packages


def program(package, pin, name):
    settings = load_settings(resolved=False)
    prefix = settings.cache / "servers" / f"{package}-{pin.sha256[:12]}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with locked(prefix.parent / f"{package}.lock"):
        if not (prefix / ".complete").exists():
            install_packages(package, {"linux-64": [pin]}, [package], prefix, settings)
            (prefix / ".complete").touch()
    return prefix / "bin" / name
