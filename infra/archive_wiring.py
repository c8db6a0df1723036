"""Opens the archive that the settings name."""

from mnemolog.infra.settings import Settings
from mnemolog.schemas.errors import SetupRequired
from mnemolog.sinks.archive import Archive
from mnemolog.sinks.archive.bucket import Bucket, BucketAddress
from mnemolog.sinks.archive.folder import Folder


def open_archive(settings: Settings) -> Archive:
    given = settings.archive
    if given.url is None:
        return Archive(Folder(given.path or settings.home / "archive"))
    if not (given.bucket and given.access_key and given.secret_key):
        raise SetupRequired("archive.url needs archive.bucket, archive.access_key and archive.secret_key.")
    keys = given.access_key, given.secret_key.get_secret_value()
    return Archive(Bucket(BucketAddress(given.url, given.bucket, settings.kafka.prefix, given.region, *keys)))
