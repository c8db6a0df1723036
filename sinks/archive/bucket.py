"""The archive in an S3-compatible store: BUCKET/PREFIX/SUBJECT/MEMORY."""

import base64
import hashlib
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from mnemolog.schemas.errors import ServiceUnavailable, SetupRequired

_WRITERS = 8
_DELETES_A_CALL = 1_000
_REFUSALS = ("NoSuchBucket", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch")


@dataclass(frozen=True, slots=True)
class BucketAddress:
    url: str
    bucket: str
    prefix: str
    region: str
    access_key: str
    secret_key: str = field(repr=False)


def _add_md5(request: Any, **_: Any) -> None:
    """boto3 sends only a CRC32 with this call, and older compatible stores demand the MD5."""
    digest = hashlib.md5(request.body, usedforsecurity=False).digest()
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


class Bucket:
    def __init__(self, address: BucketAddress) -> None:
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise SetupRequired("An archive in S3 needs `pip install 'mnemolog[s3]'`.") from None
        self._address = address
        self._client = boto3.session.Session().client(
            "s3",
            endpoint_url=address.url,
            region_name=address.region,
            aws_access_key_id=address.access_key,
            aws_secret_access_key=address.secret_key,
            config=Config(
                connect_timeout=3,
                read_timeout=10,
                retries={"total_max_attempts": 2, "mode": "standard"},
                s3={"addressing_style": "path"},
                # Not every compatible store takes the checksums that are sent by default.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )
        self._client.meta.events.register("before-sign.s3.DeleteObjects", _add_md5)

    def put(self, subject_id: str, objects: Mapping[str, bytes]) -> None:
        def write(name: str) -> None:
            key = self._folder(subject_id) + name
            self._client.put_object(Bucket=self._address.bucket, Key=key, Body=objects[name])

        with self._reaching(), ThreadPoolExecutor(_WRITERS, "archive") as writers:
            list(writers.map(write, objects))

    def get(self, subject_id: str, name: str) -> bytes | None:
        with self._reaching():
            try:
                answer = self._client.get_object(
                    Bucket=self._address.bucket, Key=self._folder(subject_id) + name
                )
            except self._client.exceptions.NoSuchKey:
                return None
            return bytes(answer["Body"].read())

    def names(self, subject_id: str) -> list[str]:
        with self._reaching():
            found = self._list("list_objects_v2", subject_id, "Contents")
            return [each["Key"].rpartition("/")[2] for each in found]

    def delete(self, subject_id: str, names: Collection[str] | None) -> None:
        """In a bucket that keeps versions, a plain delete would leave the bytes behind a marker."""
        bucket = self._address.bucket
        with self._reaching():
            if self._client.get_bucket_versioning(Bucket=bucket).get("Status"):
                found = self._list("list_object_versions", subject_id, "Versions", "DeleteMarkers")
            else:
                found = self._list("list_objects_v2", subject_id, "Contents")
            doomed = [
                {name: each[name] for name in ("Key", "VersionId") if name in each}
                for each in found
                if names is None or each["Key"].rpartition("/")[2] in names
            ]
            for start in range(0, len(doomed), _DELETES_A_CALL):
                objects = {"Objects": doomed[start : start + _DELETES_A_CALL], "Quiet": True}
                if errors := self._client.delete_objects(Bucket=bucket, Delete=objects).get("Errors"):
                    raise ServiceUnavailable(f"The archive refused a deletion: {errors[0].get('Code')}.")

    def _folder(self, subject_id: str) -> str:
        return f"{self._address.prefix}/{subject_id}/"

    def _list(self, call: str, subject_id: str, *fields: str) -> Iterator[dict[str, Any]]:
        pages = self._client.get_paginator(call)
        for page in pages.paginate(Bucket=self._address.bucket, Prefix=self._folder(subject_id)):
            for name in fields:
                yield from page.get(name, ())

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except ClientError as error:
            code = error.response.get("Error", {}).get("Code")
            advice = "check archive.bucket and its keys" if code in _REFUSALS else "retry later"
            raise ServiceUnavailable(f"The archive's store answered {code}; {advice}.") from None
        except BotoCoreError as error:
            raise ServiceUnavailable(
                f"The archive's store is unavailable ({type(error).__name__})."
            ) from None
