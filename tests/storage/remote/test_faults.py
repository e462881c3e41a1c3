import traceback

import pytest

from feedline.errors import ReadError
from feedline.storage.remote import client
from feedline.storage.retrying import PASSING
from feedline.storage.state import Storage
from feedline.storage.urls import url_address
from tests.servers.environment import CLOSED_HOST
from tests.servers.proxy import answer

DATA = bytes(range(256)) * 100


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        *[(status, f"{status} ") for status in (408, 429, 500, 502, 503, 504)],
        ("reset", "the connection was lost"),
        ("cut", "the answer was cut short"),
        ("stall", "nothing came for 0.25 s"),
        ("silence", "nothing came for 0.25 s"),
    ],
)
def test_a_fault_that_may_pass_is_one_try_and_an_error_to_retry(store, fault, cause):
    url = store.put("a.bin", DATA)
    client.head(url)
    store.proxy.fail(fault)
    with (
        Storage(timeout=1 if "nothing" in cause else None).in_use(),
        pytest.raises(OSError, match=cause) as raised,
    ):
        client.get(url, 1, 20_000, "")
    assert raised.value.errno in PASSING
    assert len(store.proxy.requests("GET")) == 1
    assert client.get(url, 1, 20_000, "")[0] == DATA[1:20_001]


@pytest.mark.parametrize("fault", [503, "reset", "cut"])
def test_a_listing_that_fails_may_be_retried(bucket, fault):
    bucket.put("a.bin", DATA)
    bucket.proxy.fail(fault)
    with pytest.raises(OSError, match=r"503|lost|cut short") as raised:
        client.list_folder(bucket.url)
    assert raised.value.errno in PASSING


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (401, "access is denied.*check"),
        (403, "access is denied.*check"),
        (404, "does not exist.*put it back"),
        (418, "answers 418"),
        (answer(200, "whole"), "ignores ranges.*download it"),
    ],
)
def test_a_lasting_fault_names_the_url_and_the_cure(store, fault, words):
    url = store.put("a.bin", DATA)
    store.proxy.fail(fault)
    with pytest.raises(ReadError, match=f"{url} cannot be read.*{words}"):
        client.get(url, 1, 2, "")


def test_a_whole_file_is_read_from_a_server_that_ignores_ranges(website):
    website.proxy.fail("no ranges", times=None)
    url = url_address(website.put("a.bin", DATA) + "?sig=1")
    assert client.get(url, 0, -1, client.head(url).version)[0] == DATA


def test_a_bucket_that_does_not_exist_is_named(bucket):
    with pytest.raises(ReadError, match=r"s3://absent/a cannot be read: there is no such bucket"):
        client.list_folder("s3://absent/a")


def test_a_folder_is_found_by_one_who_may_list_only_that_folder(bucket):
    url = bucket.put("mine/a.bin", DATA)
    for method in ("HEAD", "GET"):
        bucket.proxy.fail(403, times=None, method=method)
    assert client.head(f"{bucket.url}/mine") is None
    with pytest.raises(ReadError, match="access is denied"):
        client.head(url)


def test_a_key_that_obstore_cannot_name_is_refused_with_the_cure(bucket):
    listed = "<Key>a//b</Key><Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified>"
    bucket.proxy.fail(
        answer(200, f"<ListBucketResult><Contents>{listed}</Contents></ListBucketResult>")
    )
    with pytest.raises(ReadError, match="rename that object"):
        client.list_folder(bucket.url)


@pytest.mark.parametrize(
    "root", ["s3://b", "gs://b", "az://b", pytest.param(f"http://{CLOSED_HOST}", id="http")]
)
def test_a_server_that_never_answered_is_refused_and_one_that_did_is_waited_for(root):
    with pytest.raises(ReadError, match=r"does not answer \(Connection refused\); check"):
        client.head(f"{root}/a")
    with pytest.raises(OSError, match="Connection refused") as raised:
        client.get(f"{root}/a", 0, 1, "a version that came from there")
    assert raised.value.errno in PASSING


@pytest.mark.parametrize("fault", [301, 403, 404, 412, 503, "reset", "cut", "no ranges"])
def test_no_error_holds_a_login_or_a_signature(website, fault):
    url = website.put("a.bin", DATA).replace("//", "//me:hidden@") + "?sig=hidden"
    address = url_address(url)
    website.proxy.fail(fault)
    with pytest.raises((OSError, ValueError)) as raised:
        client.get(address, 1, 20_000, "")
    assert "hidden" in website.proxy.requests()[0].head
    assert "hidden" not in "".join(traceback.format_exception(raised.value)) + repr(raised.value)
