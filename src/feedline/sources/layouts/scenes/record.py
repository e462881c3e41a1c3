"""One scene: the frames of one or several cameras, with their poses and lenses."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError, listing
from feedline.media.cache import PixelCache
from feedline.media.depth import read_depth
from feedline.media.frames import Frames, Indices, Size, cached, checked
from feedline.media.image import Pixels
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.storage.files import read_bytes

if TYPE_CHECKING:
    import torch


class Camera(Frames):
    """One camera's F frames. Frame `i` is `pictures[positions[i]]`."""

    def __init__(
        self,
        pictures: Frames,
        positions: Sequence[int],
        c2w: NDArray[np.float64],
        intrinsics: NDArray[np.float64],
        distortion: NDArray[np.float64],
        depth: str,
        scale: float,
    ) -> None:
        self.c2w = c2w  #: [F, 4, 4], camera to world, OpenCV axes, `scene_scale` applied
        #: [F, 4]: fx, fy, cx, cy in pixels of `size`; the first pixel's centre is (0.5, 0.5).
        self.intrinsics = intrinsics
        #: [F, 8] in OpenCV's order: k1, k2, p1, p2, k3, k4, k5, k6. Frames are still distorted.
        self.distortion = distortion
        self.has_depth = bool(depth)
        self._pictures = pictures
        self._positions = positions
        self._depth = depth
        self._scale = np.float32(scale)

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def size(self) -> Size:
        return self._pictures.size

    def read(self, indices: Indices, size: Size, cache: PixelCache | None = None) -> list[Pixels]:
        return self._pictures.read(self._stored(indices), size, cache)

    def read_exactly(
        self, indices: Indices, size: Size, cache: PixelCache | None = None
    ) -> list[Pixels]:
        return self._pictures.read_exactly(self._stored(indices), size, cache)

    def files_of(self, indices: Indices) -> list[str]:
        return self._pictures.files_of(self._stored(indices))

    def depth(self, indices: Indices, cache: PixelCache | None = None) -> list[NDArray[np.float32]]:
        """[h, w] each, at the size they are stored, times `scene_scale`; 0 where unknown."""
        if not self.has_depth:
            raise FeedlineError("This scene has no depth maps.")
        return [
            np.multiply(
                cached(cache, self._depth, at, partial(read_depth, frame=at), whole=False),
                self._scale,
                dtype=np.float32,
            )
            for at in self._stored(indices)
        ]

    def _stored(self, indices: Indices) -> list[int]:
        return [self._positions[at] for at in checked(indices, len(self))]


class SceneRecord(Frames):
    """Cameras that saw the same F instants. As a sequence of frames, it is its first camera.

    Nothing is read until the cameras are needed; `assemble` gives them and their frame numbers.
    """

    def __init__(
        self,
        id: str,
        file: str,
        assemble: Callable[[], tuple[list[Camera], NDArray[np.int32]]],
        gap: tuple[int, int] | None,
        extras: dict[str, str],
    ) -> None:
        self.id = id  #: the path under the source
        self.file = file
        self.gap = gap  #: the source's own (min, max) window, if it has one
        self._assemble = assemble
        self._extras = extras

    def __len__(self) -> int:
        return len(self.frame_numbers)

    def __repr__(self) -> str:
        return f"SceneRecord({self.id!r})"

    @property
    def cameras(self) -> list[Camera]:
        return self._parts[0]

    @property
    def frame_numbers(self) -> NDArray[np.int32]:
        """[F], rising: each frame's place among those listed, so left-out frames leave a gap."""
        return self._parts[1]

    @property
    def size(self) -> Size:
        return self.cameras[0].size

    def read(self, indices: Indices, size: Size, cache: PixelCache | None = None) -> list[Pixels]:
        return self.cameras[0].read(indices, size, cache)

    @property
    def has_frame_files(self) -> bool:
        return not self.file.lower().endswith(VIDEO_SUFFIXES)

    def chosen_files(self, choice: Any) -> list[str]:
        """Those that are read whole for a `choice` of cameras and frames."""
        shots = zip(choice.cameras, choice.frames, strict=True)
        pictures = (file for n, frame in shots for file in self.cameras[n].files_of([frame]))
        return [*pictures, *self._extras.values()]

    @cached_property
    def extras(self) -> dict[str, "torch.Tensor"]:
        """The source's precomputed tensors for this scene, by name."""
        return {name: _read_tensor(file, name) for name, file in self._extras.items()}

    @cached_property
    def _parts(self) -> tuple[list[Camera], NDArray[np.int32]]:
        return self._assemble()


def _read_tensor(file: str, name: str) -> "torch.Tensor":
    """The file's only tensor, or else the one called `name`."""
    import safetensors.torch

    try:
        tensors = safetensors.torch.load(read_bytes(file))
    except safetensors.SafetensorError as error:
        raise BadRecordError(file, f"it is not a safetensors file ({error})") from error
    if len(tensors) == 1:
        return tensors.popitem()[1]
    if name not in tensors:
        raise FeedlineError(
            f'{file} has no tensor "{name}"; name the entry of `extras` after one of its tensors: '
            f"{listing(sorted(tensors))}."
        )
    return tensors[name]
