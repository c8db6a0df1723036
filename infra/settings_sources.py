"""Where settings come from. Each has a dotted name (`kafka.servers`); no message repeats a value."""

import difflib
import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from mnemolog.schemas.errors import SetupRequired

RESOLVED_FILE = "resolved.json"
ADDRESSES = (
    "kafka.servers",
    "postgres.url",
    "connect.url",
    "valkey.url",
    "milvus.url",
    "keyring.url",
    "archive.url",
    "embedder.url",
    "chat.url",
)


@dataclass(frozen=True, slots=True)
class Given:
    value: object
    origin: str


def default_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "mnemolog"


def default_cache(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mnemolog"


def fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    found: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            found |= {f"{name}.{inner}": each for inner, each in fields(type(field.default)).items()}
        else:
            found[name] = field
    return found


def variable(name: str) -> str:
    return "MNEMOLOG_" + name.replace(".", "_").upper()


def nest(values: Mapping[str, object]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in values.items():
        section, _, key = name.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[key] = value
    return nested


def read(model: type[BaseModel], environ: Mapping[str, str], *, resolved: bool) -> dict[str, Given]:
    names = list(fields(model))
    given = _environment(names, environ)
    defaults = {
        "home": Given(default_home(environ), "XDG_DATA_HOME"),
        "cache": Given(default_cache(environ), "XDG_CACHE_HOME"),
    }
    if config := environ.get("MNEMOLOG_CONFIG"):
        given = _toml(names, Path(config).expanduser()) | given
    elif (file := _home(defaults | given) / "mnemolog.toml").exists():
        from_file = _toml(names, file)
        if "home" in from_file:
            raise SetupRequired(f"{file} lies in the home, so it cannot set `home`. Set MNEMOLOG_HOME.")
        given = from_file | given
    if resolved:
        given = _resolved(names, _home(defaults | given) / RESOLVED_FILE, given) | given
    return defaults | given


def _home(given: Mapping[str, Given]) -> Path:
    return Path(str(given["home"].value)).expanduser()


def _environment(names: list[str], environ: Mapping[str, str]) -> dict[str, Given]:
    known = {variable(name): name for name in names}
    # Kubernetes sets variables such as MNEMOLOG_KAFKA_PORT, so only a near miss is taken for a mistake.
    for unknown in environ.keys() - known.keys():
        if unknown.startswith("MNEMOLOG_") and (near := difflib.get_close_matches(unknown, known, 1, 0.95)):
            raise SetupRequired(f"{unknown} is not a setting. Did you mean {near[0]}?")
    return {name: Given(environ[key], key) for key, name in known.items() if environ.get(key)}


def _toml(names: list[str], file: Path) -> dict[str, Given]:
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8"))
    except OSError as error:
        raise SetupRequired(f"Cannot read the settings in {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupRequired(f"{file} is not UTF-8 text.") from None
    except tomllib.TOMLDecodeError as error:
        raise SetupRequired(f"{file} is not valid TOML: {error}.") from None
    given = {}
    for section, content in document.items():
        table = isinstance(content, dict)
        entries = {f"{section}.{key}": each for key, each in content.items()} if table else {section: content}
        for name, value in entries.items():
            if name not in names:
                near = difflib.get_close_matches(name, names, 1)
                hint = f" Did you mean `{near[0]}`?" if near else ""
                raise SetupRequired(f"`{name}` in {file} is not a setting.{hint}")
            given[name] = Given(value, f"`{name}` in {file}")
    return given


def _resolved(names: list[str], file: Path, given: Mapping[str, Given]) -> dict[str, Given]:
    try:
        values = json.loads(file.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise SetupRequired(f"Cannot read {file}: {error.strerror}. Run as the stack's owner.") from None
    except ValueError:
        raise SetupRequired(f"{file} is damaged. Delete it, then run `mnemolog down` and `up`.") from None
    # What was resolved for one server (its credentials, `milvus.lite`) must not be applied to another.
    moved = {
        name.split(".")[0] for name in ADDRESSES if name in given and given[name].value != values.get(name)
    }
    return {
        name: Given(value, f"`{name}` in {file}")
        for name, value in values.items()
        if name in names and name.split(".")[0] not in moved
    }
