import errno
from types import SimpleNamespace

from feedline.sources.files import listing
from feedline.storage.tree import entries
from tests.sources.still_files import write


def test_an_io_error_does_not_hide_a_folder(tmp_path, monkeypatch):
    write(tmp_path, {"a/1.jpg": b"1", "b/2.jpg": b"2"})
    (tmp_path / "circle").symlink_to("circle")

    def fail():
        raise OSError(errno.EIO, "Input/output error")

    def faulty(folder):
        for each in entries(folder):
            yield (
                SimpleNamespace(name="b", path=each.path, is_dir=fail) if each.name == "b" else each
            )

    monkeypatch.setattr(listing, "entries", faulty)
    assert sorted(listing.walk(tmp_path, (".jpg",))) == ["a/1.jpg", "b/2.jpg"]
