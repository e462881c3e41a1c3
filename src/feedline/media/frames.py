"""A sequence of pictures read by number, and its simplest kind: one image file per frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.media import image, jpeg
from feedline.media.cache import PixelCache
from feedline.media.faults import Faults
from feedline.media.image import Pixels
from feedline.order.hashing import fold, key_of
from feedline.storage.files import contents_key, file_key, note_kept, read_bytes

Size = tuple[int, int]  #: (height, width)
Indices = Sequence[int] | NDArray[np.integer]

# A JPEG's reduced scales are sharper than a bilinear resize, so they leave it this much to do.
_HEADROOM = 1.5
_FAULTS = Faults()


class Frames(ABC):
    """Frames of one `size`. Any method raises `BadRecordError` if a file cannot be decoded."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def size(self) -> Size:
        """Upright (height, width)."""

    @abstractmethod
    def read(self, indices: Indices, size: Size, cache: PixelCache | None = None) -> list[Pixels]:
        """Whole frames stretched to `size`, antialiased. The cache changes no byte of them.

        Do not write to the arrays: they may be the cache's own, and repeats may share one.
        """

    def read_exactly(
        self, indices: Indices, size: Size, cache: PixelCache | None = None
    ) -> list[Pixels]:
        """As `read`, but no JPEG is decoded at a reduced scale. For validation and prediction."""
        return self.read(indices, size, cache)

    def files_of(self, indices: Indices) -> list[str]:
        """Those that are read whole for these frames."""
        return []

    def frames(self, indices: Indices) -> NDArray[np.uint8]:
        """[T, H, W, 3], RGB, upright. Any order, with repeats; negative ones count from the end."""
        frames = self.read(indices, self.size)
        return np.stack(frames) if frames else np.empty((0, *self.size, 3), np.uint8)


class ImageFrames(Frames):
    """Image files, which take the size of the first. `turn` says whether EXIF orientation holds."""

    def __init__(self, files: Sequence[str], turn: bool = True) -> None:
        self.files = files
        self._turn = turn

    def __len__(self) -> int:
        return len(self.files)

    @cached_property
    def size(self) -> Size:
        header = image.read_header(self.files[0])
        return header.size if self._turn else (header.height, header.width)

    def read(self, indices: Indices, size: Size, cache: PixelCache | None = None) -> list[Pixels]:
        return self._read(indices, size, cache, exact=False)

    def read_exactly(
        self, indices: Indices, size: Size, cache: PixelCache | None = None
    ) -> list[Pixels]:
        return self._read(indices, size, cache, exact=True)

    def files_of(self, indices: Indices) -> list[str]:
        return [self.files[at] for at in checked(indices, len(self))]

    def _read(
        self, indices: Indices, size: Size, cache: PixelCache | None, exact: bool
    ) -> list[Pixels]:
        salt = key_of("frame", *size, self._turn, exact)
        decode = partial(_decode, size=size, turn=self._turn, exact=exact)
        return [cached(cache, file, salt, decode) for file in self.files_of(indices)]


class ArrayFrames(Frames):
    """Frames that are in memory already, as [T, H, W, 3]."""

    def __init__(self, frames: NDArray[np.uint8]) -> None:
        self._frames = frames

    def __len__(self) -> int:
        return len(self._frames)

    @property
    def size(self) -> Size:
        return self._frames.shape[1], self._frames.shape[2]

    def read(self, indices: Indices, size: Size, cache: PixelCache | None = None) -> list[Pixels]:
        frames = [self._frames[at] for at in checked(indices, len(self))]
        return frames if tuple(size) == self.size else [resized(each, size) for each in frames]


def checked(indices: Indices, length: int) -> list[int]:
    """Plain frame numbers, with negative ones counted from the end."""
    frames = range(length)
    try:
        return [frames[at] for at in indices]
    except IndexError:
        raise IndexError(f"there are {length} frames, so not all of {indices} exist") from None


def cached(
    cache: PixelCache | None,
    file: str,
    salt: int,
    read: Callable[[str], NDArray[Any]],
    whole: bool = True,
) -> NDArray[Any]:
    """`read(file)`, through the cache. `salt` tells apart the arrays that one file gives.

    `whole` says whether `read` takes all of the file.
    """
    key = fold(contents_key(file) if whole else file_key(file), salt) or 1
    if cache is not None and (array := cache.get(key)) is not None:
        note_kept(file)
        return array
    with _FAULTS.remembering(key, file):
        array = read(file)
    if cache is not None and cache.put(key, array):
        note_kept(file)
    return array


def _decode(file: str, size: Size, turn: bool, exact: bool) -> Pixels:
    data = read_bytes(file)
    header = image.parse_header(data, file)
    stored = header.size if turn else (header.height, header.width)
    scale = _jpeg_scale(stored, size) if not exact and jpeg.read_header(data) else 1
    pixels = image.upright(image.decode(data, file, scale), header.orientation if turn else 1)
    return pixels if pixels.shape[:2] == tuple(size) else resized(pixels, size)


def _jpeg_scale(stored: Size, size: Size) -> int:
    """The strongest reduction that divides both sides; any other would pad the picture."""
    sides = list(zip(stored, size, strict=True))
    for scale in (8, 4, 2):
        if all(side % scale == 0 and side >= scale * _HEADROOM * out for side, out in sides):
            return scale
    return 1


def resized(pixels: Pixels, size: Size) -> Pixels:
    import torch

    planes = torch.from_numpy(np.require(pixels, requirements=("C", "W")))[None].permute(0, 3, 1, 2)
    planes = torch.nn.functional.interpolate(planes, size, mode="bilinear", antialias=True)
    return np.ascontiguousarray(planes[0].permute(1, 2, 0).numpy())
