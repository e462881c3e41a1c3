import os
import tarfile
from tarfile import LNKTYPE, SYMTYPE

import pytest

from feedline.errors import FeedlineError
from feedline.storage import local, state, tree
from feedline.storage.archives import scanning
from feedline.storage.archives.tars import TarScan, tar_body
from feedline.storage.concurrency import WaitMeter
from feedline.storage.ranges import read_place
from tests.storage.archive_files import contents, folder_contents, noise, settled, tar_bytes

PHOTOS = {f"{n}.jpg": noise(20_000 + n, n) for n in range(40)}


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_are_whole(tmp_path, format):
    members = {f"{'d' * 120}/{'é' * 45}": b"1", "f" * 100: b"2"}
    assert contents(settled(tmp_path / "a.tar", tar_bytes(members, format))) == members


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_links_lead_where_the_system_has_them_lead(tmp_path, format):
    root = tmp_path / "data"
    settled(root / "z" / "real" / ("x" * 150), b"long")
    settled(root / "z" / "real" / "sub" / "1.jpg", b"one")
    (root / "a").mkdir()
    os.link(root / "z" / "real" / ("x" * 150), root / "a" / "hard")
    (root / "a" / "forward").symlink_to(f"../z/real/{'x' * 150}")
    (root / "a" / "folder").symlink_to("../z/real/")
    (root / "a" / "chain").symlink_to("folder/sub/1.jpg")
    (root / "a" / "up").symlink_to("folder/../real/sub")
    (root / "z" / "real" / "back").symlink_to("../../a/hard")
    with tarfile.open(tmp_path / "a.tar", "w", format=format) as archive:
        archive.add(root, ".")
    assert len(expected := folder_contents(root)) == 10
    assert contents(tmp_path / "a.tar") == expected


def test_links_that_lead_out_or_in_circles_are_left_out_with_a_warning(tmp_path, caplog):
    outside = settled(tmp_path / "outside.jpg", b"0")
    links = {"a/x": str(outside), "a/y": "../../outside.jpg", "p": "q", "q": "p", "a/top": ".."}
    links |= {"a/self": ".", "a/b": "../b", "b/a": "../a"}
    members = {"a/1": b"1", "b/2": b"2"} | {name: (SYMTYPE, to) for name, to in links.items()}
    found = contents(settled(tmp_path / "a.tar", tar_bytes(members)))
    assert found == {"a/1": b"1", "b/2": b"2", "a/b/2": b"2", "b/a/1": b"1"}
    assert "a.tar has links to what is not in it" in caplog.text


def test_a_later_member_replaces_one_of_its_name(tmp_path):
    members = {"a": b"old", "b": (SYMTYPE, "c"), "./a": b"new", "./b": b"file", "c": b"c"}
    found = contents(settled(tmp_path / "a.tar", tar_bytes(members)))
    assert found == {"a": b"new", "b": b"file", "c": b"c"}


@pytest.mark.parametrize("compression", ["", "gz"])
def test_a_tar_inside_a_tar_is_a_folder(tmp_path, compression):
    first = tar_bytes({"1.JPEG": b"1", "same.JPEG": (LNKTYPE, "1.JPEG")})
    members = {"n01.tar": first, "n02.tar": tar_bytes({"./2.JPEG": b"2"}), "no.tar": noise(600)}
    found = contents(settled(tmp_path / "a.tar", tar_bytes(members, compression=compression)))
    assert found == {
        "n01/1.JPEG": b"1",
        "n01/same.JPEG": b"1",
        "n02/2.JPEG": b"2",
        "no.tar": noise(600),
    }


@pytest.mark.parametrize("compression", ["", "gz"])
def test_a_scan_gives_the_members_in_order_with_the_wanted_bytes(tmp_path, compression):
    members = {"b.jpg": noise(200_000), "b.cls": b"7", "a.jpg": b"a", "a.cls": (LNKTYPE, "b.cls")}
    file = str(settled(tmp_path / "a.tar", tar_bytes(members, compression=compression)))
    with state.opening():
        place = tree.pinned(file)
        found = list(scan := TarScan(file, place, lambda name, size: name.endswith(".cls")))
        body = tar_body(file, place, scan.compression)
        read = [read_place(body.part(each.offset, each.size), "").data for each in found]
    assert [each.name for each in found] == list(members)
    assert [each.data for each in found] == [None, b"7", None, b"7"]
    assert read == [members["b.jpg"], b"7", b"a", b"7"]


@pytest.mark.parametrize("end", [1024, 1536])
def test_a_tar_that_ends_between_members_is_cut_short(tmp_path, end):
    with pytest.raises(FeedlineError, match=r"a\.tar is cut short"):
        contents(settled(tmp_path / "a.tar", tar_bytes({"a": b"1", "b": b"2"})[:end]))


def test_a_damaged_header_is_not_taken_for_the_end(tmp_path):
    data = bytearray(tar_bytes({"a": b"1", "b": b"2"}))
    data[1024] ^= 1
    with pytest.raises(FeedlineError, match="no header at byte 1,024"):
        contents(settled(tmp_path / "a.tar", data))


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("name", ["huge.mp4", "huge.jpg"])
def test_a_member_of_over_8_gb_is_passed_over_unless_it_is_an_image(tmp_path, format, name):
    info = tarfile.TarInfo(name)
    info.size = 9 << 30
    with (tmp_path / "a.tar").open("wb") as stream:
        stream.write(info.tobuf(format))
        stream.seek(info.size, os.SEEK_CUR)  # a hole
        stream.write(tar_bytes({"last": b"1"}))
    with state.opening():
        if name == "huge.jpg":
            with pytest.raises(
                FeedlineError, match=r"a\.tar/huge\.jpg claims to unpack to 9\.7 GB"
            ):
                tree.mount(f"{tmp_path}/a.tar")
        else:
            assert tree.stat(f"{tmp_path}/a.tar/huge.mp4").size == info.size
            assert read_place(tree.locate(f"{tmp_path}/a.tar/last"), "").data == b"1"


def test_a_sparse_member_is_refused(tmp_path):
    with pytest.raises(FeedlineError, match=r"a\.tar/holes is stored as a sparse file"):
        contents(settled(tmp_path / "a.tar", tar_bytes({"holes": (tarfile.GNUTYPE_SPARSE, "")})))


@pytest.mark.parametrize(("is_slow", "most"), [(False, 2), (True, 10)])
def test_a_local_tar_is_not_opened_for_each_header(tmp_path, monkeypatch, is_slow, most):
    file, reads, read = str(settled(tmp_path / "a.tar", tar_bytes(PHOTOS))), [], local.read
    monkeypatch.setattr(scanning, "RANGE", 100_000)
    monkeypatch.setattr(WaitMeter, "is_slow", lambda self, waited: is_slow)
    monkeypatch.setattr(local, "read", lambda place: reads.append(place) or read(place))
    with state.opening():
        found = {m.name: m.data for m in TarScan(file, tree.pinned(file), lambda *_: True)}
    assert found == PHOTOS
    assert len(reads) <= most


def test_a_remote_tar_costs_its_bytes_once_and_fills_the_disk_cache(bucket, own_cache, monkeypatch):
    monkeypatch.setattr(scanning, "RANGE", 100_000)
    url = bucket.put("a.tar", data := tar_bytes(PHOTOS))
    assert contents(url) == PHOTOS
    asked = bucket.proxy.requests("GET")
    assert sum(each.length for each in asked) == len(data) + 512
    assert len(asked) == 1 + -(-len(data) // 100_000)


def test_a_remote_scan_passes_over_a_large_member(bucket, own_cache, monkeypatch):
    monkeypatch.setattr(scanning, "RANGE", 10_000)
    url = bucket.put("a.tar", tar_bytes({"large": noise(2_000_000), "last": b"1"}))
    with state.opening(disk_cache=0):
        assert [each.name for each in TarScan(url, tree.pinned(url))] == ["large", "last"]
    assert sum(each.length for each in bucket.proxy.requests("GET")) < 300_000


def test_a_remote_tar_that_is_cut_short_is_named_without_a_scan(bucket, monkeypatch):
    monkeypatch.setattr(scanning, "RANGE", 10_000)
    with pytest.raises(FeedlineError, match=r"a\.tar is cut short"):
        contents(bucket.put("a.tar", tar_bytes(PHOTOS)[:777_777]))
    assert sum(each.length for each in bucket.proxy.requests("GET")) < 300_000
