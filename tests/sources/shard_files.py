"""Writing WebDataset shards."""

import io
import os
import tarfile

import numpy as np
from PIL import Image


def picture(seed, format="PNG"):
    """Its width, and so its size in bytes, varies with the seed."""
    pixels = np.random.default_rng(seed).integers(0, 256, (8, 8 + seed % 7, 3), np.uint8)
    Image.fromarray(pixels).save(stream := io.BytesIO(), format)
    return stream.getvalue()


def write_tar(file, members, mode="w"):
    """`members` are pairs of a name and its bytes or text. The file is old enough to be indexed."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, mode) as tar:
        for name, data in members:
            data = data.encode() if isinstance(data, str) else data
            (info := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(info, io.BytesIO(data))
    os.utime(file, (1e9, 1e9))
    return file


def write_shard(file, seeds, mode="w"):
    """Keys count down, so that their order is not the sorted one. A class is a seed modulo 3."""
    members = []
    for key, seed in zip(range(len(seeds), 0, -1), seeds, strict=True):
        members += [(f"{key}.cls", str(seed % 3)), (f"{key}.png", picture(seed))]
    return write_tar(file, members, mode)


def write_shards(folder, train=3, val=1, each=4):
    for split, count, first in (("train", train, 0), ("val", val, 1000)):
        for n in range(count):
            start = first + n * each
            write_shard(folder / f"{split}-{n:02}.tar", range(start, start + each))
    return folder
