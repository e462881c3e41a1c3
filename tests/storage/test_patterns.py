import errno
import os
import shutil
import subprocess

import pytest

from feedline.errors import FeedlineError
from feedline.storage.path import absolute, default_name
from feedline.storage.patterns import expand, is_pattern, pattern_folder


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is the oracle")
@pytest.mark.parametrize(
    "pattern",
    ["a{8..11}", "a{08..11}", "a{0..10}", "{000..2}x{1..2}", "p{1..2}/{9..010}", "{3..3}"],
)
def test_a_range_is_spelt_as_bash_spells_it(tmp_path, pattern):
    names = subprocess.check_output(["bash", "-c", f"echo {pattern}"], text=True).split()
    touch(tmp_path, *names, "a12")
    assert expand(absolute(tmp_path / pattern)) == names


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("t-*.tar", ["t-0.tar", "t-1.tar"]),
        ("*/t-*.tar", ["a/t-0.tar", "b/t-1.tar"]),
        ("*/t-1.tar", ["b/t-1.tar"]),
        ("*/c/*", ["b/c/t-2.tar"]),
        ("*-{0..1}.tar", ["t-0.tar", "t-1.tar"]),
        ("[x]*", ["[x].tar"]),
    ],
)
def test_a_star_stands_for_part_of_one_visible_name(tmp_path, pattern, matches):
    touch(tmp_path, "t-0.tar", "t-1.tar", ".t-0.tar", "t-0xtar", "x.tar", "[x].tar")
    touch(tmp_path, "a/t-0.tar", "b/t-1.tar", "b/c/t-2.tar")
    assert sorted(expand(absolute(tmp_path / pattern))) == matches


def test_a_star_does_not_pass_over_a_folder_that_cannot_be_listed(tmp_path, monkeypatch):
    touch(tmp_path, "a/0.tar", "b/1.tar")
    scandir = os.scandir

    def refusing(folder):
        if folder == f"{tmp_path}/b/":
            raise OSError(errno.EACCES, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.raises(FeedlineError, match="b/ cannot be listed: Permission denied"):
        expand(absolute(tmp_path / "*/*.tar"))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("t-{0..3}.tar", r"lacks 2 of its 4 files: t-1\.tar, t-3\.tar"),
        ("*-{0..2}.tar", r"lacks 1 of its 3 files: \*-1\.tar"),
        ("v-*.tar", "No file matches"),
        ("absent/t-{0..1}.tar", "No file matches"),
        ("t-{2..0}.tar", "runs backwards"),
        ("t-{0..99999999999}.tar", "names over"),
    ],
)
def test_what_is_missing_is_an_error(tmp_path, pattern, message):
    touch(tmp_path, "t-0.tar", "t-2.tar")
    with pytest.raises(FeedlineError, match=message):
        expand(absolute(tmp_path / pattern))


def test_a_path_that_exists_is_never_a_pattern(tmp_path):
    touch(tmp_path, "a*/t-{0..1}", "a*/t-0", "ab/t-0")
    assert not is_pattern(absolute(tmp_path / "a*/t-{0..1}"))
    assert default_name(absolute(tmp_path / "a*/t-{0..1}")) == "t-{0..1}"
    assert pattern_folder(absolute(tmp_path / "a*/t-*")) == tmp_path / "a*"


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("s3://bucket/imagenet/train-{0000..1023}.tar", "imagenet"),
        ("https://example.invalid/sets/food/{0..3}.tar?signature=x", "food"),
        ("/absent/food/data/train-*.parquet", "data"),
        ("/absent/food/part-*/train.tar", "food"),
        ("/absent/food/train.parquet", "food"),
        ("/absent/food.zip/*.tar", "food"),
        ("/absent/food/digits.tar", "digits"),
    ],
)
def test_the_default_name_is_the_last_folder_before_any_pattern(path, name):
    assert default_name(absolute(path)) == name
