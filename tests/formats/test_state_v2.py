"""Loader states of format 2, and those of format 1 beside them. The files never change."""

import json
import shutil
from pathlib import Path

import pytest

import feedline as fl

HERE = Path(__file__).parent


def stored(version):
    return json.loads((HERE / f"v{version}/plan.state.json").read_text())


@pytest.fixture
def plan(tmp_path):
    shutil.copytree(HERE / "v1/colours", tmp_path / "colours")
    return shutil.copy(HERE / "v1/plan.yaml", tmp_path)


@pytest.mark.parametrize("version", [1, 2])
def test_a_state_leads_to_its_batch_and_is_taken_again_in_format_2(plan, version):
    loader = fl.Loader(plan, workers=0)
    loader.load_state_dict(stored(version))
    assert loader.state_dict() == stored(2)
    files = ("blue/1", "red/2", "blue/4", "red/4")
    assert next(iter(loader)).ids == [f"colours:{file}.ppm" for file in files]


@pytest.mark.parametrize("version", [1, 2])
def test_a_state_still_notices_other_file_contents(plan, tmp_path, version):
    for file in tmp_path.glob("colours/*/*"):
        file.write_bytes(file.read_bytes() + b"\n")
    with pytest.raises(fl.FeedlineError, match="file contents changed"):
        fl.Loader(plan, workers=0).load_state_dict(stored(version))


@pytest.mark.parametrize("version", [1, 2])
def test_another_seed_is_the_only_cause_given(plan, version):
    with pytest.raises(fl.FeedlineError, match=r"the same: seed was 3 and is now 4\.$"):
        fl.Loader(fl.Plan.load(plan, ["seed=4"]), workers=0).load_state_dict(stored(version))
