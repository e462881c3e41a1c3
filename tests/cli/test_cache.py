import gc
import re

from typer.testing import CliRunner

from feedline.cli.main import app
from feedline.media import verdict_files
from feedline.storage.disk_cache import DiskCache
from tests.storage.archive_files import contents, settled, tar_bytes


def run(*words):
    result = CliRunner().invoke(app, ["cache", *words])
    assert result.exit_code == 0, result.output
    return result.output


def test_cache_shows_what_is_kept_and_clear_empties_it(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE_DIR", str(folder := tmp_path / "cache"))
    assert re.search(r"disk cache +0 +0 B", run())
    assert "Freed 0 B" in run("--clear")
    assert not folder.exists()

    weights = settled(folder / "weights" / "a.pth", b"1")
    contents(settled(tmp_path / "a.tar", tar_bytes({"a": b"1"})))
    DiskCache().put("s3://b/old", 1, b"1")
    (live := DiskCache()).put("s3://b/live", 1, bytes(2_000_000))
    verdict_files.VerdictFiles(verdict_files.root()).put(1 << 64, b"12345678")
    gc.collect()
    shown = run()
    assert re.search(r"s3://b/live +1 +2\.0 MB +in use\n +s3://b/old +1 .* \d{4}-", shown)
    assert re.search(r"indexes +1 .*\s+verdicts on JPEGs +2 ", shown)

    assert "Freed 2.0 MB" in run("--clear")
    assert re.search(r"disk cache +0 +0 B\s+indexes +0 +0 B\s+verdicts on JPEGs +0 ", run())
    assert weights.exists()
    assert live.get("s3://b/live", 1) is None
    assert live.put("s3://b/live", 1, b"1")
