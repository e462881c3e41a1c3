import pytest


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """A cache folder that is empty at first."""
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
