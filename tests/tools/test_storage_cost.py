import shutil
from dataclasses import replace

import pytest

from feedline.tools.storage_cost import StorageCost
from tests.cli.running import TINY, feedline, write_plan
from tests.loader.tiny_plans import write_photos


@pytest.mark.parametrize(("transforms", "files_each"), [("flip", 1), ("mixup", 2)])
def test_check_and_bench_say_what_an_epoch_takes_of_a_bucket(
    tmp_path, bucket, transforms, files_each
):
    pets = write_photos(tmp_path / "pets", cat=30, dog=30)
    size = sum(file.stat().st_size for file in pets.glob("*/*"))
    url = bucket.upload(tmp_path / shutil.make_archive(pets, "tar", pets))
    stages = {"epochs": 1, "size": 16, "batch_size": 6, "transforms": transforms}
    plan = write_plan(tmp_path / "plan.yaml", task="classify", train=url, stages=stages, model=TINY)
    common = (plan, "--json", "--workers", 0, "--disk-cache", 0)
    (checked,) = feedline("check", *common).lines
    (timed,) = feedline("bench", *common, "--seconds", 0.2).lines
    for cost, advice in (
        (c := checked["storage"], c["advice"]),
        (timed["storage"], timed["advice"]),
    ):
        assert cost["requests"] == pytest.approx(60 * files_each, rel=0.05)
        assert cost["bytes"] == pytest.approx(size * files_each, rel=0.1)
        assert (cost["is_remote"], cost["disk_cache"]) == (True, 0)
        assert sum(line.startswith("Storage is ") for line in advice) == 1


def test_storage_is_the_limit_when_it_gives_less_than_is_taken():
    disk = StorageCost(
        requests=1000, bytes=10**8, rate=400, waits=True, is_remote=False, disk_cache=None
    )
    assert disk.summary == "An epoch takes about 1,000 reads and 100.0 MB."
    assert disk.verdict(399, "the model").startswith("Storage is not the limit")
    assert disk.verdict(401, "the model").startswith("Storage is the limit")
    assert "local_copy: true" in disk.verdict(401, "the model")
    assert (
        replace(disk, waits=False).verdict(401, "the model").startswith("Storage is not the limit")
    )
