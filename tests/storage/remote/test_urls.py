import pytest

from feedline.errors import FeedlineError
from feedline.storage import urls
from feedline.storage.urls import Secret, item_address, secret_of, url_address

HOST = "http://127.0.0.1:1"  # nothing is requested here


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("S3://b/a//c/../d?#%.jpg", "s3://b/a/d?#%.jpg"),
        ("http://me:p@ss@127.0.0.1:1//a/./b.zip?sig=1#top", f"{HOST}/a/b.zip"),
        ("http://[::1]:1/../a/", "http://[::1]:1/a"),
        (f"{HOST}/?a", HOST),
    ],
)
def test_an_address_is_normalised_and_has_no_secret(url, address):
    assert url_address(url) == url_address(address) == address


@pytest.mark.parametrize(
    "url",
    ["s3://id:hid/den@b/k", "az://c/k?sv=1&sig=hidden", "http://me:hid/den@127.0.0.1/a", "http://"],
)
def test_a_secret_that_cannot_be_kept_apart_is_refused_and_not_quoted(url):
    with pytest.raises(FeedlineError, match="A URL with") as raised:
        url_address(url)
    assert "hid" not in str(raised.value)


def test_a_secret_serves_the_nearest_files_and_no_other_server():
    url_address(f"{HOST}/a/b/labels.json?near")
    url_address(f"{HOST}/a/c.zip/inner?far")
    url_address("http://me:pw@127.0.0.1:1/")
    assert secret_of(f"{HOST}/a/b/images/1.jpg").query == "near"
    assert secret_of(f"{HOST}/a/c.zip").query == "far"
    assert secret_of(f"{HOST}/z.jpg") == Secret("me:pw", "")
    assert secret_of("http://127.0.0.1:12/z.jpg") is None


@pytest.mark.parametrize("address_of", [url_address, item_address])
def test_queries_that_choose_are_told_apart_and_those_that_sign_are_not(address_of):
    signed = "id=2&X-Amz-Date=3&X-Amz-Signature=4"
    first, second = (address_of(f"{HOST}/get.zip?{query}") for query in ("id=1", "id=2"))
    assert first != second == address_of(f"{HOST}/get.zip?{signed}") == url_address(second)
    assert [secret_of(each).query for each in (first, second)] == ["id=1", signed]
    assert second.endswith("/get.zip")
    assert address_of(f"{HOST}/a?sv=1&se=2&sig=3") == f"{HOST}/a"
    assert address_of(f"{HOST}/b?si=1") != address_of(f"{HOST}/b?si=2")


def test_items_take_no_neighbours_query_and_bounded_memory(monkeypatch):
    monkeypatch.setattr(urls, "MOST_ITEMS", 10)
    url_address(f"{HOST}/a.zip?sig=1")
    for number in range(50):
        item_address(f"{HOST}/{number}.jpg?sig={number}")
    assert (len(urls._ITEMS), len(urls.SECRETS)) == (10, 1)
    assert not any(secret_of(item_address(f"{HOST}/plain.jpg")))
    item_address(f"{HOST}/b.zip/1.jpg?sig=2")
    assert secret_of(f"{HOST}/b.zip").query == "sig=2"
