"""The peers' side, with torchvision's crops, which at this size are quicker than Pillow's.

Those on S3 make one pass with an empty local cache, so each fetches every byte once, as feedline
does without its disk cache.
"""

import contextlib
import io
import os
import random
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset
from torchvision.io import decode_jpeg
from torchvision.transforms import v2

from benchmarks.peers import crops
from benchmarks.peers.stock import endless
from benchmarks.storage.measuring import BATCH, measure
from benchmarks.timing import WORKERS, Feed, delivered

BUFFER = 1000  # samples that each worker shuffles among
Figures = dict[str, float]
_TRANSFORM = v2.Compose([v2.RandomResizedCrop(crops.SIDE), v2.RandomHorizontalFlip()])


class Photos(crops.Photos):
    def crop(self, file: Path) -> torch.Tensor:
        return _crop(file.read_bytes())  # one open and no stat


def dataloader(root: str, workers: int) -> Figures:
    with contextlib.closing(feed := _feed(endless(Photos(root), BATCH, workers))):
        return measure(feed, 10**9, workers, seconds=2)


def dali(root: str) -> Figures:
    """It has one thread for reading, whatever the number for decoding."""
    with contextlib.closing(feed := crops.dali(root, BATCH)):
        return measure(feed, 10**9, WORKERS, seconds=2)


def webdataset(urls: list[str], samples: int, workers: int) -> Figures:
    """By plain HTTP, which is quicker than its usual pipe from the AWS command line."""
    import webdataset as wds

    dataset = wds.WebDataset(urls, shardshuffle=len(urls)).shuffle(BUFFER)
    dataset = dataset.map(lambda sample: _sample(sample["jpg"], sample["cls"]))
    return _one_pass(DataLoader(dataset, BATCH, num_workers=workers), samples, workers)


def mosaic(url: str, samples: int, workers: int) -> Figures:
    from streaming import StreamingDataset

    class Crops(StreamingDataset):
        def get_item(self, *args: Any, **options: Any) -> Any:
            item = super().get_item(*args, **options)
            return _sample(item["image"], item["label"])

    with tempfile.TemporaryDirectory() as local:
        dataset = Crops(remote=url, local=local, shuffle=True, batch_size=BATCH)
        return _one_pass(DataLoader(dataset, BATCH, num_workers=workers), samples, workers)


def litdata(url: str, samples: int, workers: int) -> Figures:
    from litdata import StreamingDataLoader, StreamingDataset
    from litdata.streaming import downloader

    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True
    with tempfile.TemporaryDirectory() as local:
        dataset = StreamingDataset(
            url,
            cache_dir=local,
            shuffle=True,
            max_cache_size="20GB",
            transform=lambda item: _sample(item["image"], item["label"]),
        )
        loader = StreamingDataLoader(dataset, batch_size=BATCH, num_workers=workers)
        return _one_pass(loader, samples, workers)


def s3torchconnector(urls: list[str], samples: int, workers: int) -> Figures:
    """It gives whole objects, so unpacking and shuffling are left to its user."""
    from s3torchconnector import S3ClientConfig, S3IterableDataset

    shards = S3IterableDataset.from_objects(
        random.sample(urls, len(urls)),
        region=os.environ["AWS_REGION"],
        endpoint=os.environ["AWS_ENDPOINT_URL"],
        s3client_config=S3ClientConfig(force_path_style=True),
        enable_sharding=True,
    )

    class Crops(IterableDataset):
        def __iter__(self) -> Iterator[Any]:
            return (_sample(*each) for each in _shuffled(_unpacked(shards)))

    return _one_pass(DataLoader(Crops(), BATCH, num_workers=workers), samples, workers)


def _unpacked(shards: Iterable[Any]) -> Iterator[tuple[bytes, bytes]]:
    for shard in shards:
        with tarfile.open(fileobj=io.BytesIO(shard.read())) as archive:
            members = (archive.extractfile(member).read() for member in archive)  # type: ignore[union-attr]
            yield from ((next(members), label) for label in members)


def _shuffled(items: Iterable[Any]) -> Iterator[Any]:
    """As WebDataset does: the buffer grows while samples are served."""
    held: list[Any] = []
    for number, item in enumerate(items):
        held.append(item)
        if len(held) >= BUFFER or (len(held) > BUFFER // 10 and number % 2):
            yield held.pop(random.randrange(len(held)))
    yield from random.sample(held, len(held))


def _crop(image: bytes) -> torch.Tensor:
    return _TRANSFORM(decode_jpeg(torch.frombuffer(image, dtype=torch.uint8), mode="RGB"))


def _sample(image: bytes, label: Any) -> tuple[torch.Tensor, int]:
    return _crop(image), int(label)


def _feed(loader: Any) -> Feed:
    return delivered((images for images, _ in loader), (crops.SIDE, crops.SIDE))


def _one_pass(loader: Any, samples: int, workers: int) -> Figures:
    figures = measure(feed := _feed(loader), samples, workers)
    for _ in feed:  # so that its workers end as they usually do
        pass
    return figures
