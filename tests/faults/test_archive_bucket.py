"""The archive on a real S3-compatible store: SeaweedFS, from conda-forge, on loopback."""

import json
import socket
import subprocess
from contextlib import ExitStack

import boto3
import pytest
from botocore.exceptions import BotoCoreError, ClientError

from mnemolog.infra.settings import load_settings
from mnemolog.infra.stack.lock import Pinned
from mnemolog.infra.wiring import open_archive
from mnemolog.schemas.errors import ServiceUnavailable
from tests.archive_contract import check_archive, new_record, new_subject
from tests.integration.harness import eventually
from tests.programs import program

PIN = Pinned(
    path="linux-64/seaweedfs-4.18-hfc2019e_0.conda",
    size=76_619_538,
    sha256="9267bfd6eaa3b3c0fd8278f28cca98b8f63c8593b1ab02b309aad26043445288",
)
ACCESS, SECRET = "archivist", "a-secret-for-this-test"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seaweedfs")
    keys = [{"accessKey": ACCESS, "secretKey": SECRET}]
    identity = {"name": ACCESS, "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
    with ExitStack() as held:
        ports = {
            n: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for n in names
        }
    options = [f"-{name}={port}" for name, port in ports.items()]
    options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false"]
    options += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.peers=none", f"-dir={folder}"]
    options += ["-master.volumeSizeLimitMB=8", "-volume.max=40", "-volume.minFreeSpace=0"]
    url = f"http://127.0.0.1:{ports['s3.port']}"
    s3 = boto3.client(
        "s3",
        endpoint_url=url,
        region_name="us-east-1",
        aws_access_key_id=ACCESS,
        aws_secret_access_key=SECRET,
    )

    def answers():
        try:
            return s3.list_buckets()
        except (BotoCoreError, ClientError):
            return None

    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [program("seaweedfs", PIN, "weed"), "server", *options], cwd=folder, stdout=log, stderr=log
        )
    try:
        eventually(answers, 90)
        # A new master refuses to add volumes for some seconds. A first bucket has seven once that is over.
        s3.create_bucket(Bucket="first")
        s3.put_object(Bucket="first", Key="first", Body=b"x")
        eventually(lambda: "Registered Volume 7" in (folder / "log").read_text(), 90)
        yield url, s3
    finally:
        server.kill()
        server.wait()


def archive_at(url, home, bucket, secret=SECRET):
    given = {"URL": url, "BUCKET": bucket, "ACCESS_KEY": ACCESS, "SECRET_KEY": secret}
    environment = {f"MNEMOLOG_ARCHIVE_{name}": value for name, value in given.items()}
    return open_archive(load_settings(environment | {"MNEMOLOG_HOME": str(home)}))


def test_the_contract_holds_past_one_page_of_a_listing(store, tmp_path):
    url, s3 = store
    s3.create_bucket(Bucket="plain")
    _, other = check_archive(archive_at(url, tmp_path, "plain"), count=1_100)
    [left] = s3.list_objects_v2(Bucket="plain")["Contents"]
    assert other.id in left["Key"]
    assert b"walrus" not in s3.get_object(Bucket="plain", Key=left["Key"])["Body"].read()


def test_a_bucket_that_keeps_versions_keeps_none_of_an_erased_subject(store, tmp_path):
    url, s3 = store
    s3.create_bucket(Bucket="versioned")
    s3.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    _, other = check_archive(archive_at(url, tmp_path, "versioned"), count=5)
    listed = s3.list_object_versions(Bucket="versioned")
    assert [other.id in version["Key"] for version in listed["Versions"]] == [True]
    assert not listed.get("DeleteMarkers")


def test_a_refusal_is_an_outage_and_never_an_empty_archive(store, tmp_path):
    url, s3 = store
    s3.create_bucket(Bucket="guarded")
    wrong = archive_at(url, tmp_path, "guarded", secret="wrong")
    with pytest.raises(ServiceUnavailable, match="its keys"):
        wrong.put(new_subject(), [new_record()])
    with pytest.raises(ServiceUnavailable, match="its keys"):
        wrong.purge(new_subject().id)
    with pytest.raises(ServiceUnavailable, match="NoSuchBucket"):
        archive_at(url, tmp_path, "missing").purge(new_subject().id)
