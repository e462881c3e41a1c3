import copy
import pickle
from pathlib import Path

import pytest

import feedline as fl
from feedline.storage.path import absolute, default_name
from tests.loader.tiny_plans import plan_of


@pytest.mark.parametrize("scheme", ["s3", "gs", "az", "http", "https"])
def test_a_url_keeps_its_slashes_through_pathlib_and_a_plan(scheme, tmp_path):
    url = f"{scheme}://127.0.0.1/set/train"
    path = absolute(f"{url}//x/../", tmp_path)
    assert (str(path), f"{path.parent / 'val'}") == (url, f"{scheme}://127.0.0.1/set/val")
    assert str((path / "a/1.jpg").relative_to(path)) == str(Path("a/1.jpg"))
    assert str(pickle.loads(pickle.dumps(copy.deepcopy(path))).absolute()) == url
    assert plan_of(url).model_dump(mode="json")["train"][0]["path"] == url


def test_a_local_path_in_a_plan_is_still_a_pathlib_path(tmp_path):
    path = plan_of(tmp_path).train[0].path
    assert isinstance(path, Path)
    assert {path} == {tmp_path}


def test_another_scheme_is_refused_with_those_that_are_read():
    with pytest.raises(fl.FeedlineError, match=r"hdfs:// cannot be read.*s3://, gs://"):
        plan_of("hdfs://cluster/pets")


def test_an_archives_name_has_no_suffix_but_a_folders_keeps_it(tmp_path):
    (tmp_path / "unpacked.zip").mkdir()
    given = ["pets.zip", "pets.TAR.GZ", "pets.v2.tar", "all.tar/pets", "unpacked.zip"]
    names = [default_name(absolute(each, tmp_path)) for each in given]
    assert names == ["pets", "pets", "pets.v2", "pets", "unpacked.zip"]
