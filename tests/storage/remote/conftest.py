import pytest

from feedline.storage import urls


@pytest.fixture(autouse=True)
def _no_secrets(monkeypatch):
    monkeypatch.setattr(urls, "SECRETS", {})
    monkeypatch.setattr(urls, "_ITEMS", type(urls._ITEMS)())


@pytest.fixture(params=["bucket", "website"])
def store(request):
    return request.getfixturevalue(request.param)
