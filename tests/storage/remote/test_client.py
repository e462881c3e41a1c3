import base64
import os
import random
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote

import pytest

from feedline.errors import ReadError
from feedline.storage.place import ReplacedError, Stat
from feedline.storage.remote import client
from feedline.storage.urls import item_address, url_address

DATA = random.Random(0).randbytes(700_000)  # more than a socket's buffer


def test_ranges_are_cut_as_slices_are(store):
    url = store.put("a.bin", DATA)
    found = client.head(url)
    assert (found.is_folder, found.size) == (False, len(DATA))
    end = len(DATA)
    for offset, length in [
        (0, -1),
        (5, -1),
        (7, 1),
        (9, 0),
        (end - 3, 10),
        (end, 4),
        (end + 9, -1),
    ]:
        expected = DATA[offset:] if length < 0 else DATA[offset : offset + length]
        for version in ("", found.version):
            assert client.get(url, offset, length, version) == (expected, found.version)


def test_an_empty_object_exists_and_an_absent_one_does_not(store):
    url = store.put("empty", b"")
    found = client.head(url)
    assert found.size == 0
    assert client.get(url, 0, -1, "") == client.get(url, 0, 8, "") == (b"", found.version)
    assert client.head(f"{store.url}/absent") is None


@pytest.mark.parametrize("length", [-1, 10, 0])
def test_a_replaced_object_is_named_and_not_read(store, length):
    old = client.head(url := store.put("a.bin", DATA))
    store.put("a.bin", b"short")
    with pytest.raises(ReplacedError, match=f"{url} was replaced"):
        client.get(url, 100, length, old.version)


def test_a_listing_has_the_versions_that_reads_give(bucket):
    url = bucket.put("a.bin", b"abc")
    bucket.put("deep/er/b.bin", b"d")
    version = client.get(url, 0, -1, "")[1]
    assert dict(client.list_folder(bucket.url)) == {
        "a.bin": Stat(False, 3, version),
        "deep": Stat(True),
    }
    assert client.list_folder(f"{bucket.url}/de") == []
    assert (bucket.prefix, Stat(True)) in client.list_folder("s3://data")


NAMES = ["a b", "100%", "%20", "a%2Fb", "a+b", "a#b", "a?b=c", "é花", "a&b<c>", "[a]{b}~*"]


def test_any_key_is_listed_and_read_by_its_own_name(bucket):
    for name in NAMES:
        bucket.put(f"{name}/{name}", name.encode())
    assert sorted(name for name, _ in client.list_folder(bucket.url)) == sorted(NAMES)
    for name in NAMES:
        [(listed, found)] = client.list_folder(f"{bucket.url}/{name}")
        assert listed == name
        assert client.get(f"{bucket.url}/{name}/{name}", 0, -1, found.version)[0] == name.encode()


def test_a_name_over_http_is_read_whether_it_is_escaped_or_joined_on_as_it_is(website):
    for name in NAMES:
        plain = website.put(name, name.encode())
        escaped = url_address(f"{website.url}/{quote(name)}")
        for url in [escaped] if "%2" in name else [escaped, plain]:
            assert client.get(url, 0, -1, "")[0] == name.encode()
    client.head(url_address(f"{website.url}/refs%2Fmain/a"))
    assert "/refs%2Fmain/a " in website.proxy.requests()[-1].head


def test_objects_that_mark_folders_are_no_files(bucket):
    bucket.put("marked/", b"")
    bucket.put("marked/a", b"1")
    assert client.list_folder(bucket.url) == [("marked", Stat(True))]
    assert [name for name, _ in client.list_folder(f"{bucket.url}/marked")] == ["a"]
    assert client.head(f"{bucket.url}/marked") is None


def test_a_listing_goes_on_past_a_page(bucket):
    names = [f"{number:04}" for number in range(1003)]
    with closing(HTTPConnection("127.0.0.1", bucket.server.port)) as server:  # boto3 is slow
        for name in names:
            server.request("PUT", f"/public/{bucket.prefix}/{name}", b"")
            assert server.getresponse().read() == b""
    assert [name for name, _ in client.list_folder(f"s3://public/{bucket.prefix}")] == names
    assert len(bucket.proxy.requests("LIST")) == 2


@pytest.mark.parametrize("fault", ["no conditions", "weak etag", "no etag"])
def test_a_replacement_shows_on_a_server_that_does_not_check_versions(website, fault):
    website.proxy.fail(fault, times=None)
    old = client.head(url := website.put("a.bin", b"first"))
    assert client.get(url, 1, 2, old.version) == (b"ir", old.version)
    website.put("a.bin", b"other")
    os.utime(website.folder / "a.bin", (1e9, 1e9))
    for offset in (1, 100):
        with pytest.raises(ReplacedError):
            client.get(url, offset, 2, old.version)


@pytest.mark.parametrize("data", [b"abcdef", b""])
def test_a_presigned_url_is_read_without_head(bucket, data):
    bucket.put("a b+c.bin", data)
    where = {"Bucket": "data", "Key": f"{bucket.prefix}/a b+c.bin"}
    url = url_address(bucket.server.client.generate_presigned_url("get_object", where))
    assert "?" not in url
    found = client.head(url)
    assert found.size == len(data)
    assert client.get(url, 2, 3, found.version)[0] == data[2:5]


def test_a_server_that_refuses_head_is_asked_for_a_byte(website):
    website.proxy.fail(405, times=None, method="HEAD")
    assert client.head(website.put("a.bin", DATA)).size == len(DATA)
    assert website.proxy.requests("GET")[0].length == 1


def test_each_url_is_sent_with_its_own_login_and_query(website):
    url = website.put("get", b"1")
    first, second = item_address(f"{url}?id=1"), item_address(f"{url}?id=2")
    for each in (first, second, url_address(url.replace("//", "//me:p%40ss@"))):
        client.get(each, 0, -1, "")
    one, two, three = (each.head for each in website.proxy.requests())
    assert ("/get?id=1 " in one, "/get?id=2 " in two, "/get " in three) == (True, True, True)
    assert f"Basic {base64.b64encode(b'me:p@ss').decode()}" in three
    with pytest.raises(ReadError, match="give it again"):
        client.head(f"{website.proxy.url}#0123456789abcdef/get")
