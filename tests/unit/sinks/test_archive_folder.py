import pytest

from mnemolog.schemas.errors import ServiceUnavailable
from mnemolog.schemas.sealing import BrokenSeal
from mnemolog.sinks.archive import Archive
from mnemolog.sinks.archive.folder import Folder
from tests.archive_contract import check_archive, new_record, new_subject


def test_the_contract(tmp_path):
    check_archive(Archive(Folder(tmp_path / "archive")), count=20)
    assert not any(b"walrus" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_an_object_opens_only_under_its_own_name_and_a_half_written_one_is_removed(tmp_path):
    archive, subject, record = Archive(Folder(tmp_path)), new_subject(), new_record()
    archive.put(subject, [record])
    [stored] = (path for path in tmp_path.rglob("*") if path.is_file())
    stored.with_name("f" * 32).write_bytes(stored.read_bytes())
    with pytest.raises(BrokenSeal):
        archive.get(subject, "f" * 32)
    stored.rename(stored.with_suffix(".part"))
    assert archive.remove(subject.id, [record.id]) == 1
    assert archive.ids(subject.id) == ["f" * 32]


def test_a_folder_that_cannot_be_written_is_an_outage(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ServiceUnavailable, match="The archive in"):
        Archive(Folder(tmp_path / "file")).put(new_subject(), [new_record()])
