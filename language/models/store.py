"""The cache of prepared models. A folder in it is either complete or absent."""

import fcntl
import hashlib
import re
import shutil
from pathlib import Path

from mnemolog.language.models.layout import Task
from mnemolog.schemas.errors import SetupRequired

# Raise this when the prepared files change, so that older ones are built again.
FORMAT = 3


def prepare_embedder(model: str, cache: Path) -> Path:
    """Fetches and converts `model`, a hub name or a folder, once. Later calls need no network."""
    return _prepare(model, cache, "embedder")


def prepare_reranker(model: str, cache: Path) -> Path:
    """As `prepare_embedder`, for a cross-encoder."""
    return _prepare(model, cache, "reranker")


def _prepare(model: str, cache: Path, task: Task) -> Path:
    folder = Path(model).expanduser()
    is_local = bool(model) and folder.is_dir()
    if not is_local and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", model):
        raise SetupRequired(f"the {task} {model!r} is neither a folder nor a Hugging Face model name")
    name = f"local--{_fingerprint(folder)}" if is_local else model.replace("/", "--")
    target = cache / "models" / f"{name}.{task}-{FORMAT}"
    if target.is_dir():
        return target

    target.parent.mkdir(parents=True, exist_ok=True)
    lock, download, draft = (Path(f"{target}.{end}") for end in ("lock", "download", "draft"))
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        if target.is_dir():
            return target
        from mnemolog.language.models.convert import convert, upgrade
        from mnemolog.language.models.hub import fetch

        # It stays in the cache, which homes on an older release may share.
        earlier = (target.with_name(f"{name}.{task}-{number}") for number in range(1, FORMAT))
        older = next(filter(Path.is_dir, earlier), None)
        # An interrupted download is kept, to be resumed; an interrupted draft is not.
        if not is_local and not older:
            fetch(model, download)
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            if older:
                upgrade(older, draft)
            else:
                convert(model, folder if is_local else download, draft, task)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            shutil.rmtree(download, ignore_errors=True)
    return target


def _fingerprint(folder: Path) -> str:
    """Changes when the model's files do, without reading them."""
    files = sorted([*folder.glob("*"), *folder.glob("*/config.json")])
    facts = [
        (str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if file.is_file()
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
