"""Moves a keyring from its file to another store. At no moment can both be used."""

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired
from mnemolog.sinks.keyring.root import Root
from mnemolog.sinks.keyring.store import MOVING, SqliteStore, Store, Value

_PAGE = 1000


def move(source: SqliteStore, target: Store) -> int:
    """Gives the number of entries moved. After an interruption, call it again."""
    count, id = 0, source.retired()
    if id is None:
        # The file's write lock is held throughout, so no entry comes or goes behind the copy.
        with source.batch():
            id = Root(source).id
            # 1. The mark keeps others from using half a keyring, in which known users would seem new.
            _claim(target, id)
            # 2. Copy, and read back.
            count = _mirror(source, target)
            # 3. Empty the file: an erasure destroys a key in one place only.
            source.retire(id)
    elif target.get("root") is None or Root(target).id != id:
        raise SetupRequired("The file's keyring was moved to another place than the settings name.")
    # 4. Only now may the target be used.
    target.delete(MOVING)
    return count


def _claim(target: Store, id: str) -> None:
    mark = {"keyring": id}
    is_taken = target.get(MOVING) is None and target.paths()
    if is_taken or target.create(MOVING, mark) != mark:
        raise SetupRequired("That place in Vault already holds a keyring. Set another keyring.folder.")


def _mirror(source: Store, target: Store) -> int:
    def copy(entry: tuple[str, Value]) -> None:
        path, value = entry
        if target.create(path, value) != value:
            target.put(path, value)
        if target.get(path) != value:
            raise ServiceUnavailable("Vault gave back another entry than was written. The file is unchanged.")

    paths = source.paths()
    # An earlier attempt may have copied keys that have been erased since.
    target.each(target.delete, set(target.paths()) - {*paths, MOVING})
    for at in range(0, len(paths), _PAGE):
        page = paths[at : at + _PAGE]
        target.each(copy, [(path, value) for path in page if (value := source.get(path)) is not None])
    return len(paths)
