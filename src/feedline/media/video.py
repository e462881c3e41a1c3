"""The frames of a video file, scaled as they are converted to RGB."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from feedline.media.cache import PixelCache
from feedline.media.frames import Frames, Indices, Size, checked, resized
from feedline.media.image import ImageHeader, Pixels, upright
from feedline.media.open_decoders import borrowed_decoder
from feedline.media.video_decoder import start_for
from feedline.media.video_index import VideoIndex, to_rgb
from feedline.order.hashing import fold
from feedline.storage.retrying import retrying


class VideoFrames(Frames):
    """A video with its `file_key` and index. It holds no open file."""

    def __init__(self, file: str, key: int, index: VideoIndex) -> None:
        self._file = file
        self._key = key
        self._index = index

    def __len__(self) -> int:
        return len(self._index.packets)

    @property
    def size(self) -> Size:
        return ImageHeader(*self._index[:3]).size

    @property
    def packets(self) -> NDArray[np.int32]:
        """The number of the packet that gives each frame."""
        return self._index.packets

    def read(self, indices: Indices, size: Size, cache: PixelCache | None = None) -> list[Pixels]:
        numbers, size = checked(indices, len(self)), (int(size[0]), int(size[1]))
        found = {} if cache is None else self._cached(numbers, size, cache)
        if missing := set(numbers) - found.keys():
            found |= retrying(partial(self._decode, missing, size, cache), self._file)
        return [found[at] for at in numbers]

    def read_exactly(
        self, indices: Indices, size: Size, cache: PixelCache | None = None
    ) -> list[Pixels]:
        """FFmpeg's scaling comes only within 45 dB of resizing the whole frame."""
        if tuple(size) == self.size:
            return self.read(indices, size, cache)
        keys = {at: fold(self._cache_key(at, size), 1) or 1 for at in checked(indices, len(self))}
        found = {at: cache.get(key) if cache else None for at, key in keys.items()}
        missing = [at for at, pixels in found.items() if pixels is None]
        for at, whole in zip(missing, self.read(missing, self.size), strict=True):
            found[at] = pixels = resized(whole, size)
            if cache:
                cache.put(keys[at], pixels)
        return [np.asarray(found[at]) for at in checked(indices, len(self))]

    def _cache_key(self, at: int, size: Size) -> int:
        return fold(self._key, at << 32 | size[0] << 16 | size[1]) or 1

    def _cached(self, numbers: Indices, size: Size, cache: PixelCache) -> dict[int, Pixels]:
        found = ((at, cache.get(self._cache_key(at, size))) for at in numbers)
        return {at: pixels for at, pixels in found if pixels is not None}

    def _decode(
        self, missing: set[int], size: Size, cache: PixelCache | None, file: str
    ) -> dict[int, Pixels]:
        from av.video.reformatter import Interpolation

        wanted = missing
        if cache is not None:
            # Reaching a frame costs far more than converting it, so keep those on the way too.
            passed = {n for at in missing for n in range(start_for(self._index, at)[0], at)}
            passed -= self._cached(list(passed), size, cache).keys()
            if cache.has_room(len(passed | missing) * size[0] * size[1] * 3):
                wanted = passed | missing
        orientation = self._index.orientation
        height, width = size[::-1] if orientation > 4 else size
        # Scaling would otherwise give each pair of output pixels one colour, and darken them.
        how = Interpolation.BILINEAR | (0 if size == self.size else Interpolation.FULL_CHR_H_INT)
        found, numbers = {}, sorted(wanted)
        with borrowed_decoder(file, self._key, self._index, numbers[0]) as decoder:
            for at, frame in zip(numbers, decoder.decode(numbers), strict=True):
                rgb = to_rgb(
                    decoder.reformatter, frame, file, width=width, height=height, interpolation=how
                )
                pixels = upright(rgb, orientation)
                if cache is not None:
                    cache.put(self._cache_key(at, size), pixels)
                if at in missing:
                    found[at] = np.ascontiguousarray(pixels)
        return found
