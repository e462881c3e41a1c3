"""Credentials and endpoints. tests/conftest.py has left no way to any but the loopback's."""

import hashlib
import json
import os
import sys
from datetime import UTC, datetime, timedelta

import pytest

from feedline.errors import ReadError
from feedline.storage.place import Stat
from feedline.storage.remote import client
from feedline.storage.retrying import PASSING
from tests.servers.environment import CLOSED_HOST
from tests.servers.proxy import answer
from tests.servers.seaweed import KEYS, PUBLIC_BUCKET


@pytest.fixture
def no_keys(monkeypatch):
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    for name in ("AWS_METADATA_ENDPOINT", "GCE_METADATA_HOST", "GCE_METADATA_IP"):
        assert CLOSED_HOST in os.environ[name]
    assert CLOSED_HOST in os.environ["AZURE_MSI_ENDPOINT"]
    for name in (*KEYS, "GOOGLE_BEARER_TOKEN", "AZURE_STORAGE_ACCOUNT_KEY"):
        monkeypatch.delenv(name)


def test_keys_that_change_within_a_process_take_effect(bucket, monkeypatch):
    url = bucket.put("a", b"1")
    assert client.head(url)
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        for request in (client.head, client.list_folder):
            with pytest.raises(ReadError, match=r"access is denied \(403 SignatureDoesNotMatch\)"):
                request(url)
    assert client.head(url)


def test_without_credentials_only_a_public_bucket_is_read(bucket, no_keys):
    bucket.server.put(f"{bucket.prefix}/a", b"1", PUBLIC_BUCKET)
    assert client.get(f"s3://{PUBLIC_BUCKET}/{bucket.prefix}/a", 0, -1, "")[0] == b"1"
    with pytest.raises(ReadError, match=r"no credentials were found.*AWS_ACCESS_KEY_ID"):
        client.head(bucket.put("a", b"1"))


def test_a_public_bucket_can_be_read_unsigned_despite_keys(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    bucket.server.put(f"{bucket.prefix}/a", b"1", PUBLIC_BUCKET)
    assert client.head(f"s3://{PUBLIC_BUCKET}/{bucket.prefix}/a").size == 1
    assert "authorization" not in bucket.proxy.requests()[0].head.lower()


def test_a_profile_gives_the_credentials_and_region_once_it_is_there(
    bucket, no_keys, monkeypatch, tmp_path
):
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.delenv("AWS_REGION")
    url = bucket.put("a", b"1")
    with pytest.raises(ReadError, match=r"profile \(lab\) could not be found.*AWS_PROFILE"):
        client.head(url)
    name, secret = KEYS.values()
    keys = {"Version": 1, "AccessKeyId": name, "SecretAccessKey": secret}
    (tmp_path / "keys").write_text(json.dumps(keys))
    profile = f"[profile lab]\nregion = eu-north-1\ncredential_process = cat {tmp_path}/keys\n"
    (tmp_path / "config").write_text(profile)
    assert client.get(url, 0, -1, "")[0] == b"1"
    assert "/eu-north-1/s3/" in bucket.proxy.requests()[0].head


def test_credentials_that_cannot_be_renewed_are_waited_for(bucket, no_keys, monkeypatch, tmp_path):
    name, secret = KEYS.values()
    soon = (datetime.now(UTC) + timedelta(minutes=3)).isoformat()  # so each use renews them
    keys = {"Version": 1, "AccessKeyId": name, "SecretAccessKey": secret, "Expiration": soon}
    (tmp_path / "keys").write_text(json.dumps(keys))
    (tmp_path / "login").write_text(
        f"cd {tmp_path}; echo >> calls; test $(wc -l < calls) != 3 && cat keys"
    )
    (tmp_path / "config").write_text(f"[default]\ncredential_process = sh {tmp_path}/login\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    url = bucket.put("a", b"1")
    version = hashlib.md5(b"1").hexdigest()
    with pytest.raises(OSError, match="could not be renewed") as raised:
        client.get(url, 0, -1, version)
    assert raised.value.errno in PASSING
    assert client.get(url, 0, -1, version)[0] == b"1"


def test_a_profile_gives_the_endpoint(monkeypatch, tmp_path):
    """Without a request, which would leave the machine if this failed."""
    from feedline.storage.remote.stores import _profile

    (tmp_path / "config").write_text(f"[default]\nendpoint_url = http://{CLOSED_HOST}/mine\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert _profile(with_credentials=False)[0]["endpoint"] == f"http://{CLOSED_HOST}/mine"


def test_a_bucket_in_another_region_is_found_there(bucket, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-west-1")
    bucket.proxy.fail(answer(301, headers={"x-amz-bucket-region": "ap-south-1"}), times=2)
    url = bucket.put("a", b"1")
    assert client.get(url, 0, -1, "")[0] == client.get(url, 0, 1, "")[0] == b"1"
    wrong, _, *right = bucket.proxy.requests()
    assert "/us-west-1/" in wrong.head
    assert ["/ap-south-1/" in each.head for each in right] == [True, True]


def test_cloud_storage_is_read_by_the_interface_that_it_shares_with_s3(bucket, monkeypatch):
    monkeypatch.setenv("GOOGLE_BASE_URL", bucket.proxy.url)
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    bucket.server.put(f"{bucket.prefix}/a b.jpg", b"abc", PUBLIC_BUCKET)
    [(name, found)] = client.list_folder(folder := f"gs://{PUBLIC_BUCKET}/{bucket.prefix}")
    assert client.get(f"{folder}/{name}", 1, 1, found.version)[0] == b"b"


def test_azure_is_read_by_the_unquoted_versions_of_its_listings(website, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", website.url)
    website.put("box/a.jpg", b"abc")
    found = client.head("az://box/a.jpg")
    blob = (
        "<Name>a.jpg</Name><Properties><Last-Modified>Wed, 01 Jan 2020 00:00:00 GMT</Last-Modified>"
        f"<Etag>{found.version}</Etag><Content-Length>3</Content-Length>"
        "<Content-Type>image/jpeg</Content-Type></Properties>"
    )
    listing = f"<EnumerationResults><Blobs><Blob>{blob}</Blob></Blobs></EnumerationResults>"
    website.proxy.fail(answer(200, listing))
    assert client.list_folder("az://box") == [("a.jpg", Stat(False, 3, found.version))]
    assert client.get("az://box/a.jpg", 1, 1, found.version)[0] == b"b"


def test_other_clouds_say_how_to_give_credentials(no_keys, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # where gcloud keeps a login
    for scheme, variable in [("gs", "GOOGLE_APPLICATION"), ("az", "AZURE_STORAGE_ACCOUNT_KEY")]:
        with pytest.raises(ReadError, match=f"{scheme}://b/a: no credentials.*{variable}"):
            client.head(f"{scheme}://b/a")


def test_the_extra_is_named_where_obstore_is_absent(monkeypatch, tmp_path):
    (tmp_path / "obstore.py").write_text("raise ModuleNotFoundError('No module named obstore')")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setenv("AWS_REGION", "for-a-new-process")
    with pytest.raises(ValueError, match=r"s3://b/a needs obstore.*feedline\[cloud\]"):
        client.head("s3://b/a")
