import io
import stat
import struct
import tracemalloc
import zipfile
import zlib

import pytest

from feedline.errors import BadRecordError, FeedlineError
from feedline.storage import files, state, tree
from tests.storage.archive_files import contents, noise, settled, zip_bytes

both_methods = pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])


def written(info, data=b"1", **false):
    """`false` values stand in the central directory alone."""
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("first", b"0")
        archive.writestr(info, data)
        for name, value in false.items():
            setattr(archive.filelist[-1], name, value)
    return stream.getvalue()


@both_methods
def test_zip64_with_a_comment_and_longer_local_headers_is_read(tmp_path, monkeypatch, method):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 500)
    members = {"a": noise(99), "b": noise(999), "c": b"c"}
    data = zip_bytes(members, method, zip64=True)
    assert b"PK\x06\x06" in data
    assert contents(settled(tmp_path / "a.zip", data[:-2] + b"\xff\xff" + b"c" * 0xFFFF)) == members


def test_a_zip_that_was_written_to_a_pipe_is_read(tmp_path):
    class Pipe(io.BytesIO):
        def seek(self, *_):
            raise OSError

    with zipfile.ZipFile(stream := Pipe(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", b"1" * 99)
        archive.writestr("b", b"2")
    assert contents(settled(tmp_path / "a.zip", stream.getvalue())) == {"a": b"1" * 99, "b": b"2"}


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_names_without_the_utf8_flag_are_understood(tmp_path, encoding):
    raw = "café\\ü.jpg".encode(encoding)
    data = written("x" * len(raw)).replace(b"x" * len(raw), raw)
    assert contents(settled(tmp_path / "a.zip", data)) == {"first": b"0", "café/ü.jpg": b"1"}


def test_a_name_in_a_local_code_page_gives_way_to_its_unicode_field(tmp_path):
    raw, name, info = "猫.jpg".encode("gbk"), "猫.jpg".encode(), zipfile.ZipInfo("xxxxxx")
    info.extra = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(raw)) + name
    data = written(info).replace(b"xxxxxx", raw)
    assert contents(settled(tmp_path / "a.zip", data)) == {"first": b"0", "猫.jpg": b"1"}


def test_a_symbolic_link_is_followed(tmp_path):
    info = zipfile.ZipInfo("a/link")
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    found = contents(settled(tmp_path / "a.zip", written(info, b"../first")))
    assert found == {"first": b"0", "a/link": b"0"}


@both_methods
def test_a_damaged_member_is_a_bad_record(tmp_path, method):
    data = bytearray(zip_bytes({"a.jpg": noise(999), "b.jpg": b"b"}, method))
    data[500] ^= 1
    file = settled(tmp_path / "a.zip", data)
    with state.opening():
        assert files.read_bytes(f"{file}/b.jpg") == b"b"
        with pytest.raises(BadRecordError, match=r"a\.zip/a\.jpg: .*checksum"):
            files.read_bytes(f"{file}/a.jpg")


def test_a_damaged_video_is_named_when_it_is_unpacked(tmp_path):
    file = settled(tmp_path / "a.zip", written("a.mp4", bytes(2_000_000), CRC=1))
    with state.opening(), pytest.raises(FeedlineError, match=r"a\.zip/a\.mp4.*checksum is wrong"):
        files.open_file(f"{file}/a.mp4").read(9)


@pytest.mark.parametrize(
    ("false", "message"),
    [
        ({"flag_bits": 1}, r"a\.zip is encrypted"),
        ({"compress_type": 9}, r"a\.zip/b\.jpg is compressed with deflate64"),
        ({"file_size": 5 * 10**9}, r"a\.zip/b\.jpg claims to unpack to 5\.0 GB"),
        ({"compress_size": 10**9}, r"a\.zip is cut short or damaged"),
    ],
)
def test_what_cannot_be_read_is_named_at_the_opening(tmp_path, false, message):
    file = settled(tmp_path / "a.zip", written("b.jpg", **false))
    with state.opening(), pytest.raises(FeedlineError, match=message):
        tree.mount(str(file))


@pytest.mark.parametrize(("real", "claimed"), [(20_000_000, 9), (9, 3 * 10**9), (9, 10**12)])
def test_a_false_size_takes_no_memory(tmp_path, real, claimed):
    file = settled(tmp_path / "a.zip", written("b.json", bytes(real), file_size=claimed))
    tracemalloc.start()
    try:
        with pytest.raises(FeedlineError, match=r"a\.zip/b\.json"):
            contents(file)
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@both_methods
def test_the_index_costs_three_requests_and_a_member_one(bucket, own_cache, method):
    members = {f"{n:0200}.jpg": noise(50, n) for n in range(400)}
    url, name = bucket.put("a.zip", zip_bytes(members, method, zip64=True)), f"{7:0200}.jpg"
    with state.opening():
        tree.mount(url)
        assert len(bucket.proxy.requests("GET")) == 3
        for _ in range(2):
            assert files.read_bytes(f"{url}/{name}") == members[name]
            assert len(bucket.proxy.requests("GET")) == 4
