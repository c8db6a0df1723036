"""What Milvus Lite does not do for its own files: compact them when asked, and notice damage.

This reaches into Lite's engine, so pyproject.toml bounds its version.
"""

import json
import logging
import shutil
from collections import Counter
from pathlib import Path

from milvus_lite.db import MilvusLite
from milvus_lite.engine.collection import Collection
from milvus_lite.exceptions import MilvusLiteError
from milvus_lite.storage.delta_file import read_delta_file

_UNREADABLE = (MilvusLiteError, ValueError, KeyError, OSError)

logger = logging.getLogger(__name__)


def compact(collection: Collection, partition: str) -> bool:
    """Leaves no byte or id of the partition's deleted and replaced rows. False if a file is damaged.

    Only the files that have such a row are rewritten. After a crash at any point the live rows are whole,
    and a repeat finishes the job. No other call may run meanwhile.
    """
    manifest, tombstones = collection._manifest, collection._delta_index
    folder = Path(collection._data_dir, "partitions", partition)
    # 1. Discard the WAL. `flush` does not if it has nothing to write, as after a torn write.
    collection._trigger_flush()
    with collection._maintenance_lock:  # against Lite's merges in the background
        segments = {file: each for (own, file), each in collection._segment_cache.items() if own == partition}
        copies = Counter(id for segment in segments.values() for id in segment.pks)
        dead = {id for id, count in copies.items() if count > 1} | (copies.keys() & tombstones._map.keys())
        stale = [
            file for file in manifest.get_data_files(partition) if not dead.isdisjoint(segments[file].pks)
        ]
        deltas = manifest.get_delta_files(partition)
        try:
            deleted = [id for file in deltas for id in read_delta_file(str(folder / file))["id"].to_pylist()]
            # 2. Write the live rows to a new file, and swap it in by the manifest.
            collection._compaction_mgr._compact_files(partition, str(folder), stale, manifest, tombstones)
        except _UNREADABLE as error:
            if _is_damage(error):
                return False
            raise
        collection._refresh_segment_cache()
        # 3. The tombstones now hide nothing. Every read copies them, so they must not pile up.
        if deltas:
            manifest.remove_delta_files(partition, deltas)
            manifest.save()
        for id in deleted:
            tombstones._map.pop(id, None)
        # 4. All that the manifest does not name, which includes what a failed write left.
        kept = {folder / file for file in manifest.get_data_files(partition)}
        for path in set(folder.glob("*/*.parquet")) - kept:
            path.unlink()
    return True


def drop_damaged(database: MilvusLite) -> None:
    """The sink fills a missing collection again. Call it before any is opened."""
    for folder in Path(database._collections_root()).glob("*"):
        try:
            _check_complete(folder)
            database.get_collection(folder.name)
        except _UNREADABLE as error:
            if not _is_damage(error):
                raise
            logger.warning("%s is damaged (%s), and is dropped", folder.name, type(error).__name__)
            shutil.rmtree(folder)


def _check_complete(folder: Path) -> None:
    """Lite opens a collection that lacks files, and then lacks their rows or has deleted ones again."""
    (folder / "schema.json").stat()
    if any(folder.glob("partitions/*/*/*.parquet")) or any(folder.glob("manifest.json*")):
        manifest = json.loads((folder / "manifest.json").read_bytes())
        for partition, files in manifest["partitions"].items():
            for file in (*files["data_files"], *files["delta_files"]):
                (folder / "partitions" / partition / file).stat()


def _is_damage(error: Exception) -> bool:
    """Arrow's errors about a file's content have no number. A full disk's has one, and is no damage."""
    return isinstance(error, FileNotFoundError) or getattr(error, "errno", None) is None
