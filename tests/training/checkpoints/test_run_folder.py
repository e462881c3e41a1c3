import random

import pytest
import torch

import feedline as fl
from feedline.training.checkpoints.run_folder import RunFolder, checkpoint_files
from tests.system.test_locks import abandon, without_flock


def saved(step):
    return {"step": step, "weight": torch.arange(5.0) + step, "bias": torch.arange(5.0) - step}


def test_a_checkpoint_with_any_bit_changed_loads_the_same_or_gives_way(tmp_path):
    folder = RunFolder(tmp_path)
    folder.open()
    folder.save_checkpoint(saved(1))
    folder.save_checkpoint(saved(2))
    file = checkpoint_files(tmp_path)[-1]
    data = file.read_bytes()
    # The 46 bytes before a name in the zip's directory describe that entry, and have no checksum.
    name = data.rindex(b"archive/data/0")
    bits = [*range(8 * (name - 46), 8 * name), *random.Random(0).sample(range(8 * len(data)), 300)]
    steps = set()
    for bit in bits:
        changed = bytearray(data)
        changed[bit // 8] ^= 1 << bit % 8
        file.write_bytes(changed)
        found = folder.latest_checkpoint()
        expected = saved(found["step"])
        torch.testing.assert_close({key: found[key] for key in expected}, expected, rtol=0, atol=0)
        steps.add(found["step"])
    assert steps == {1, 2}


@pytest.mark.parametrize("flock", [True, False])
def test_a_second_run_is_told_the_lock_and_may_follow_the_first(tmp_path, monkeypatch, flock):
    if not flock:
        without_flock(monkeypatch)
    first, second = RunFolder(tmp_path), RunFolder(tmp_path)
    first.open()
    with pytest.raises(fl.FeedlineError, match=r"Another run is using .*\.lock"):
        second.open()
    first.close()
    second.open()


def test_a_lock_from_another_machine_is_named_and_deleting_it_is_the_cure(tmp_path, monkeypatch):
    without_flock(monkeypatch)
    claim = abandon(tmp_path / ".lock", machine="other")
    with pytest.raises(fl.FeedlineError, match="another machine") as caught:
        RunFolder(tmp_path).open()
    assert f"delete {claim} and" in str(caught.value)
    claim.unlink()
    RunFolder(tmp_path).open()
