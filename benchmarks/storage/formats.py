"""The photos of ImageNet's size in each format. Copies of them make a pass last some seconds."""

import io
import random
import tarfile
import time
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from benchmarks.data import imagenet_sized, photos

SHARDS = 32


def records(copies: int) -> Iterator[tuple[str, bytes, int]]:
    """The name, bytes and label of each, mixed as in a dataset that was made for streaming."""
    files = photos(imagenet_sized())
    classes = sorted({file.parent.name for file in files})
    every = [(file, copy) for file in files for copy in range(copies)]
    random.Random(0).shuffle(every)
    for file, copy in every:
        name = f"train/{file.parent.name}/{file.stem}_{copy}.jpg"
        # Verdicts go by a file's bytes, so a plain copy would never have a first visit.
        yield name, file.read_bytes() + b"%d" % copy, classes.index(file.parent.name)


def count(copies: int) -> int:
    return len(photos(imagenet_sized())) * copies


def shard_bytes(copies: int) -> int:
    return sum(file.stat().st_size for file in photos(imagenet_sized())) * copies // SHARDS


def loose(path: Path, copies: int) -> None:
    for name, data, _ in records(copies):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)


def tar(path: Path, copies: int) -> None:
    with tarfile.open(path, "w") as archive:
        for name, data, _ in records(copies):
            _add(archive, name, data)


def stored_zip(path: Path, copies: int) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, data, _ in records(copies):
            archive.writestr(name, data)


def parquet(path: Path, copies: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [
        {"image": {"bytes": data, "path": name}, "label": n} for name, data, n in records(copies)
    ]
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, path, row_group_size=900, compression="none", use_dictionary=False)


def tar_shards(path: Path, copies: int) -> None:
    path.mkdir()
    every = list(enumerate(records(copies)))
    for shard in range(SHARDS):
        with tarfile.open(path / f"train-{shard:02}.tar", "w") as archive:
            for number, (_, data, label) in every[shard::SHARDS]:
                _add(archive, f"{number:06}.cls", str(label).encode())
                _add(archive, f"{number:06}.jpg", data)


def _mosaic(path: str, copies: int) -> None:
    """In Mosaic Streaming's environment."""
    from streaming import MDSWriter

    columns = {"image": "bytes", "label": "int"}
    with MDSWriter(out=path, columns=columns, size_limit=shard_bytes(copies)) as writer:
        for _, data, label in records(copies):
            writer.write({"image": data, "label": label})


def _litdata(path: str, copies: int) -> None:
    """In LitData's environment."""
    from litdata.streaming.cache import Cache

    Path(path).mkdir()
    writer = Cache(path, chunk_bytes=shard_bytes(copies))
    for number, (_, data, label) in enumerate(records(copies)):
        writer[number] = {"image": data, "label": label}
    writer.done()
    writer.merge()


def converted(name: str, path: str, copies: int) -> float:
    """Seconds that a peer's conversion takes, after its imports."""
    write, library = {"mosaic": (_mosaic, "streaming"), "litdata": (_litdata, "litdata")}[name]
    import_module(library)
    start = time.perf_counter()
    write(path, copies)
    return time.perf_counter() - start


def _add(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))
