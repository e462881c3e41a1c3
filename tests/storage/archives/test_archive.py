import gzip
import pickle
import tarfile
import zipfile
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline.errors import FeedlineError
from feedline.storage import files, state, tree
from feedline.storage.archives import archive
from feedline.storage.path import enter
from feedline.storage.place import ReplacedError
from tests.storage.archive_files import PACKERS, contents, noise, settled, tar_bytes, zip_bytes

MEMBERS = {"a/1.jpg": noise(700), "a/b/2.jpg": noise(300_000, 1), "c.txt": b"c", "empty": b""}
WRITERS = [
    *PACKERS.values(),
    lambda members: zip_bytes(members, zipfile.ZIP_DEFLATED, zip64=True),
    lambda members: tar_bytes(members, tarfile.GNU_FORMAT, "bz2"),
    lambda members: tar_bytes({f"./{k}": v for k, v in members.items()}, compression="xz"),
]
_NUMBERS = count()
_parts = st.text("ab é猫._-", min_size=1, max_size=70).filter(lambda part: part[0] != ".")
_trees = st.dictionaries(
    st.lists(_parts, min_size=1, max_size=3).map(lambda parts: "/".join(parts) + "!"),
    st.binary(max_size=20) | st.sampled_from([511, 512, 513, 140_000]).map(noise),
    max_size=6,
)
every_kind = pytest.mark.parametrize("kind", PACKERS)


@given(_trees, st.sampled_from(WRITERS))
def test_an_archive_under_any_name_holds_what_was_put_in(tmp_path, members, write):
    members["top"] = b"so that no folder is alone"
    assert contents(settled(tmp_path / f"{next(_NUMBERS)}.bin", write(members))) == members


@every_kind
def test_a_path_may_name_the_lone_top_folder_or_leave_it_out(tmp_path, kind):
    members = {f"top/{name}": data for name, data in MEMBERS.items()} | {"__MACOSX/._top": b""}
    file = settled(tmp_path / kind, PACKERS[kind](members))
    assert contents(file) == contents(file / "top") == MEMBERS
    assert contents(file / "a/b") == contents(file / "top/a/b") == {"2.jpg": MEMBERS["a/b/2.jpg"]}


@every_kind
@pytest.mark.parametrize("inner", ["stored.zip", "deflated.zip", "packed.tar.gz"])
def test_a_path_may_lead_through_two_archives(tmp_path, kind, inner):
    members = {"first": b"1", inner: PACKERS[inner](MEMBERS)}
    assert contents(settled(tmp_path / kind, PACKERS[kind](members)) / inner) == MEMBERS


@every_kind
def test_a_member_is_read_in_parts(tmp_path, kind):
    video = noise(1_500_000)
    file = settled(tmp_path / kind, PACKERS[kind]({"first": b"1", "a.mp4": video}))
    with state.opening():
        assert tree.pinned(f"{file}/a.mp4").size == len(video)
        assert files.read_part(f"{file}/a.mp4", 131_000, 200) == video[131_000:131_200]
        with files.open_file(f"{file}/a.mp4") as stream:
            assert not hasattr(stream, "getvalue")  # it is not all in memory
            stream.seek(1_000_000)
            assert stream.read() == video[1_000_000:]


@every_kind
def test_an_index_is_kept_until_the_archive_changes(tmp_path, kind, monkeypatch):
    file = settled(tmp_path / kind, PACKERS[kind](MEMBERS))
    contents(file)
    with monkeypatch.context() as patch:
        patch.delattr(archive, "pack_members")
        assert contents(file) == MEMBERS
    assert contents(settled(file, PACKERS[kind]({"new": b"2"}))) == {"new": b"2"}


def test_the_index_of_an_archive_that_has_just_been_written_is_not_kept(tmp_path, own_cache):
    (tmp_path / "a.tar").write_bytes(tar_bytes(MEMBERS))
    assert contents(tmp_path / "a.tar") == MEMBERS
    assert not [file for file in own_cache.glob("indexes/*") if file.is_file()]


@pytest.mark.parametrize("kind", ["stored.zip", "plain.tar"])
def test_an_archive_that_is_replaced_while_in_use_is_named(tmp_path, kind):
    file = settled(tmp_path / kind, PACKERS[kind](MEMBERS))
    with state.opening():
        enter(file)
        file.write_bytes(PACKERS[kind]({"new": b"2"} | MEMBERS))
        with pytest.raises(ReplacedError, match=kind):
            files.read_bytes(f"{file}/c.txt")


@every_kind
def test_an_opened_archive_can_be_sent_to_a_worker(tmp_path, kind):
    file = settled(tmp_path / kind, PACKERS[kind](MEMBERS))
    with state.opening() as storage:
        enter(file)
    with pickle.loads(pickle.dumps(storage)).in_use():
        assert files.read_bytes(f"{file}/a/b/2.jpg") == MEMBERS["a/b/2.jpg"]


@every_kind
@pytest.mark.parametrize("share", [0.0001, 0.01, 0.5, 0.96])
def test_an_archive_that_is_cut_short_is_named(tmp_path, kind, share):
    whole = PACKERS[kind](MEMBERS)
    with pytest.raises(FeedlineError, match=f"{kind} is .* download it again"):
        contents(settled(tmp_path / kind, whole[: int(len(whole) * share)]))


@settings(max_examples=100)
@given(st.sampled_from(list(PACKERS)), st.integers(0, 10**6), st.integers(1, 255))
def test_a_damaged_byte_raises_none_but_our_own_errors(tmp_path, kind, at, flip):
    data = bytearray(PACKERS[kind]({"a/é.jpg": b"one" * 9, "b": b"two"}))
    data[at % min(len(data), 3072)] ^= flip
    try:
        found = contents(settled(tmp_path / str(next(_NUMBERS)) / kind, data))
    except FeedlineError as error:
        message = str(error)
    else:
        assert kind == "plain.tar" or set(found.values()) <= {b"one" * 9, b"two"}
        return
    assert kind in message


@every_kind
def test_no_name_leads_outside_the_archive(tmp_path, kind, own_cache):
    members = {"../../up.jpg": b"1", f"{tmp_path}/whole.jpg": b"2", "a/../b.jpg": b"3"}
    found = contents(settled(tmp_path / "x" / "y" / kind, PACKERS[kind](members)))
    assert found == {"up.jpg": b"1", f"{tmp_path}/whole.jpg"[1:]: b"2", "b.jpg": b"3"}
    assert not list(tmp_path.rglob("*.jpg"))


@pytest.mark.parametrize("data", [b"", b"{}", gzip.compress(b"a,b\n" * 999), bytes(2000)])
def test_other_files_are_not_archives(tmp_path, data):
    with state.opening():
        assert enter(settled(tmp_path / "labels", data)).is_file()


def test_a_web_page_saved_as_a_zip_is_named(tmp_path):
    with pytest.raises(FeedlineError, match=r"a\.zip is neither a zip nor a tar.*<html>"):
        contents(settled(tmp_path / "a.zip", b"<html>Sign in</html>"))
