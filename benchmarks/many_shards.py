"""How long 10 million records in 10,000 shards take to open, and what workers pay for them.

python -m benchmarks.many_shards [--shards 10000] [--scan-all]

The shards are hard links to one tar, so they take 2 MB. Unless --scan-all is given, only the first
hundred are really scanned, and the others get a copy of that result. Their indexes take 700 MB.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from itertools import islice
from pathlib import Path
from unittest import mock

import psutil
from PIL import Image

import feedline as fl
from feedline.sources.layouts.shards import webdataset
from feedline.storage.index import Index, read_index, write_index

RECORDS = 1000  # in a shard
SCANNED = 100  # shards


def write_shards(folder: Path, split: str, count: int) -> Path:
    Image.new("RGB", (8, 8), "red" if split == "train" else "blue").save(
        image := io.BytesIO(), "PNG"
    )
    folder.mkdir(exist_ok=True)
    with tarfile.open(first := folder / f"{split}-00000.tar", "w") as tar:
        for number in range(RECORDS):
            label = number if split == "train" else RECORDS - 1 - number
            for extension, data in (("cls", b"%d" % label), ("png", image.getvalue())):
                (info := tarfile.TarInfo(f"{number:09}.{extension}")).size = len(data)
                tar.addfile(info, io.BytesIO(data))
    os.utime(first, (1e9, 1e9))  # an index of files just written is not kept
    for number in range(1, count):
        (folder / f"{split}-{number:05}.tar").hardlink_to(first)
    return folder


def plan(folder: Path) -> fl.Plan:
    return fl.Plan(
        task="classify", batch_size=64, train=[folder], stages=[{"steps": 1000, "size": 8}]
    )


def time_opening(folder: Path) -> None:
    """In a process of its own, after the imports."""
    keys, loader_class = plan(folder), fl.Loader
    began, worked = time.perf_counter(), time.process_time()
    with loader_class(keys, workers=2) as loader:
        next(iter(loader))
        loader.state_dict()
        print(f"{time.perf_counter() - began:.2f} s, {time.process_time() - worked:.2f} s of CPU")


def worker_megabytes(folder: Path) -> None:
    """Anonymous memory that no other process shares. The mapped index is the page cache's."""
    with fl.Loader(plan(folder), workers=2, cache=0) as loader:
        while loader.step < 300:
            for _ in islice(loader, 300 - loader.step):
                pass
        workers = psutil.Process().children(recursive=True)
        dirty = (sum(part.private_dirty for part in each.memory_maps()) for each in workers)
        print(f"{max(dirty) / 1e6:.1f} MB")


def apart(function: str, folder: Path) -> str:
    code = f"from benchmarks.many_shards import *; {function}(Path(sys.argv[1]))"
    return subprocess.check_output([sys.executable, "-c", code, folder], text=True).strip()


def index_by_copying(folder: Path) -> None:
    scan, scanned = webdataset._scan, list[bytes]()

    def copying(*arguments: object) -> Index:
        if not scanned:
            write_index(scan(*arguments), stream := io.BytesIO())
            scanned.append(stream.getvalue())
        return read_index(scanned[0], verify=False)

    with mock.patch.object(webdataset, "_scan", copying):
        fl.open_source(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, default=10_000)
    parser.add_argument("--scan-all", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEEDLINE_CACHE_DIR"] = f"{scratch}/cache"
        small = write_shards(Path(scratch, "small"), "train", 1)
        large = write_shards(Path(scratch, "large"), "train", options.shards)
        write_shards(large, "val", 50)
        fl.open_source(small)
        scanned = options.shards if options.scan_all else min(SCANNED, options.shards)
        worked = time.process_time()
        count = len(fl.open_source(large / f"train-{{00000..{scanned - 1:05}}}.tar"))
        cost = (time.process_time() - worked) / count
        index_by_copying(large)
        fl.open_source(large, "val")
        merged = max(file.stat().st_size for file in Path(scratch, "cache/indexes").iterdir())
        records = options.shards * RECORDS
        print(f"{records:,} records in {options.shards:,} shards, and 50 more for validation")
        print(f"  first indexing  {1e6 * cost:.1f} µs of CPU a record, over {count:,}")
        print(f"  merged index    {merged / records:.1f} bytes a record, with keys of 9")
        print(f"  opening again   {apart('time_opening', large)}  (target: under 5 s)")
        print(f"  worker's memory {apart('worker_megabytes', large)}")
        print(f"    with {RECORDS:,} records {apart('worker_megabytes', small)}")


if __name__ == "__main__":
    main()
