import os
import shutil
from contextlib import closing

import numpy as np
import pytest
from milvus_lite import CollectionSchema, DataType, FieldSchema
from milvus_lite.db import MilvusLite

from mnemolog.infra.stack.milvus_files import compact, drop_damaged

FIELDS = [
    FieldSchema("id", DataType.VARCHAR, is_primary=True, max_length=20),
    FieldSchema("v", DataType.FLOAT_VECTOR, dim=4),
]
DAMAGE = {
    "empty": lambda file, data: file.write_bytes(b""),
    "cut": lambda file, data: file.write_bytes(data[: len(data) // 2]),
    "overwritten": lambda file, data: file.write_bytes(data[:4] + b"\xff" * (len(data) - 12) + data[-8:]),
    "missing": lambda file, data: file.unlink(),
}
VECTORS = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)


def row(id, vector):
    return {"id": id, "v": VECTORS[vector].tolist()}


def fill(database, name):
    """Vectors 0 and 1 end up dead, 2 and 3 in files, and 4 in the WAL."""
    collection = database.create_collection(name, CollectionSchema(FIELDS))
    collection.insert([row("erased-7c1f", 0), row("changed", 1), row("kept", 2)])
    collection.flush()
    collection.insert([row("changed", 3)])
    collection.delete(["erased-7c1f"], "_default")
    collection.flush()
    collection.insert([row("new", 4)])
    return collection


def assert_whole(collection):
    assert {each["id"]: each for each in collection.query()} == {
        id: row(id, vector) for id, vector in {"kept": 2, "changed": 3, "new": 4}.items()
    }


def dead_bytes(folder):
    content = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    return [each for each in (VECTORS[0].tobytes(), VECTORS[1].tobytes(), b"erased-7c1f") if each in content]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("files", ["data_*.parquet", "delta_*.parquet", "manifest.json", "schema.json"])
def test_only_the_damaged_collection_is_dropped(tmp_path, files, damage):
    with closing(MilvusLite(str(tmp_path))) as database:
        for name in ("harmed", "whole"):
            fill(database, name)
        database.create_collection("unused", CollectionSchema(FIELDS))
    file = min(tmp_path.glob(f"**/harmed/**/{files}"))
    DAMAGE[damage](file, file.read_bytes())
    with closing(MilvusLite(str(tmp_path))) as database:
        drop_damaged(database)
        assert database.list_collections() == ["unused", "whole"]
        assert not list(tmp_path.glob("**/harmed"))
        assert_whole(database.get_collection("whole"))


def test_after_a_crash_at_any_step_of_a_compaction_a_repeat_leaves_no_dead_byte(tmp_path, monkeypatch):
    live, crashes = tmp_path / "live", []

    def copying_first(step):
        def call(*arguments, **options):
            crashes.append(shutil.copytree(live, tmp_path / str(len(crashes)), copy_function=shutil.copyfile))
            return step(*arguments, **options)

        return call

    with closing(MilvusLite(str(live))) as database:
        collection = fill(database, "c")
        collection._wait_for_bg()
        assert len(dead_bytes(live)) == 3
        with monkeypatch.context() as patched:
            for name in ("replace", "remove", "unlink"):
                patched.setattr(os, name, copying_first(getattr(os, name)))
            assert compact(collection, "_default")
        assert_whole(collection)
        assert dead_bytes(live) == []

    assert len(crashes) >= 6
    for folder in crashes:
        with closing(MilvusLite(str(folder))) as database:
            drop_damaged(database)
            assert_whole(collection := database.get_collection("c"))
            assert compact(collection, "_default")
            assert_whole(collection)
            assert dead_bytes(folder) == []
