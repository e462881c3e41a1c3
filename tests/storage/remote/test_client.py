import random

import pytest

from feedline.storage.place import ReplacedError, Stat
from feedline.storage.remote import client

DATA = random.Random(0).randbytes(700_000)  # more than a socket's buffer


@pytest.fixture(params=["bucket", "website"])
def store(request):
    return request.getfixturevalue(request.param)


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
