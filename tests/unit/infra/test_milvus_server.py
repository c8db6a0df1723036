from contextlib import closing

import pytest
from milvus_lite import CollectionSchema, DataType, FieldSchema
from milvus_lite.db import MilvusLite

from mnemolog.infra.stack.milvus_server import drop_damaged

FIELDS = [FieldSchema("id", DataType.INT64, is_primary=True), FieldSchema("v", DataType.FLOAT_VECTOR, dim=2)]
DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "overwritten": lambda data: data[:4] + b"\xff" * (len(data) - 12) + data[-8:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("files", ["data_*.parquet", "manifest.json*", "schema.json"])
def test_only_the_damaged_collection_is_dropped(tmp_path, files, damage):
    with closing(MilvusLite(str(tmp_path))) as database:
        for name in ("harmed", "whole"):
            database.create_collection(name, CollectionSchema(FIELDS)).insert([{"id": 1, "v": [1.0, 0.0]}])
    for file in tmp_path.glob(f"**/harmed/**/{files}"):
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
    with closing(MilvusLite(str(tmp_path))) as database:
        drop_damaged(database)
        assert database.list_collections() == ["whole"]
        assert database.get_collection("whole").num_entities == 1
