"""The form in which every scene layout hands over its cameras, and packing it into an index."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.frames import Frames, ImageFrames
from feedline.media.image import read_header
from feedline.sources.layouts.scenes.record import Camera
from feedline.sources.layouts.videos.sequences import REMEMBERED, video_file
from feedline.storage.index import Index

ABSENT = "frames that are listed but absent left out"
NO_POSE = "frames without a pose left out"


class Lens(NamedTuple):
    """Intrinsics for an image of `width` × `height`, and distortion in OpenCV's order."""

    fx: float
    fy: float  # 0: the same as fx, once both are in pixels
    cx: float
    cy: float
    width: float = 0  # 0: the image's own
    height: float = 0
    k1: float = 0
    k2: float = 0
    p1: float = 0
    p2: float = 0
    k3: float = 0
    k4: float = 0
    k5: float = 0
    k6: float = 0


class Track(NamedTuple):
    """One camera's F frames. All tracks of a scene have the same `numbers`."""

    numbers: Sequence[int]  # rising
    c2w: ArrayLike  # [F, 3, 4], OpenCV axes
    lenses: ArrayLike  # [F] of `Lens`
    pictures: str  # the video, or else the folder, ending in `/`, that `names` are under
    names: Sequence[str] = ()
    depth: str = ""


def is_pose(matrix: NDArray[np.float64]) -> bool:
    """Tools write NaN, or zeros, for a frame that they could not place."""
    return bool(np.isfinite(matrix).all() and np.linalg.slogdet(matrix[:3, :3]).sign)


def inverted(pose: NDArray[np.float64]) -> NDArray[np.float64]:
    """[..., 3, 4], between world to camera and camera to world."""
    rotation = pose[..., :3].swapaxes(-1, -2)
    return np.concatenate([rotation, -rotation @ pose[..., 3:]], axis=-1)


def refuse_lens(file: object, model: str) -> FeedlineError:
    return FeedlineError(
        f"{file} has a camera of model {model}, and only pinhole cameras with radial and "
        "tangential distortion can be read. Undistort the images first, for example with "
        "`colmap image_undistorter`."
    )


def pack(scenes: list[list[Track]], facts: dict[str, object], **columns: list[str]) -> Index:
    """Scene `s` has the tracks from `tracks[s]`, and track `t` the rows from `rows[t]`."""
    tracks = [track for scene in scenes for track in scene]
    return Index(
        facts,
        tracks=np.cumsum([0, *map(len, scenes)]),
        rows=np.cumsum([0, *(len(track.numbers) for track in tracks)]),
        pictures=[track.pictures for track in tracks],
        names=["\0".join(track.names) for track in tracks],
        depth=[track.depth for track in tracks],
        numbers=np.concatenate([np.asarray(track.numbers, np.int32) for track in tracks]),
        c2w=np.concatenate([np.asarray(track.c2w, np.float64) for track in tracks]),
        lenses=np.concatenate([np.asarray(track.lenses, np.float32) for track in tracks]),
        **columns,
    )


@lru_cache(REMEMBERED)
def unpack(index: Index, scene: int, scale: float) -> tuple[list[Camera], NDArray[np.int32]]:
    """The scene's cameras and frame numbers. This reads a header or a video's index per camera."""
    tracks = range(*index["tracks"][scene : scene + 2])
    pictures = [_pictures(index, track) for track in tracks]
    numbers = index["numbers"][slice(*index["rows"][tracks[0] : tracks[0] + 2])]
    in_videos = not isinstance(pictures[0], ImageFrames)
    if in_videos:  # only decoding tells how many frames a video really has
        numbers = numbers[numbers < min(map(len, pictures))]
        if not len(numbers):
            raise BadRecordError(index.strings("pictures")[tracks[0]], "no frame of it has a pose")
    positions = numbers.tolist() if in_videos else range(len(numbers))
    cameras = []
    for track, frames in zip(tracks, pictures, strict=True):
        rows = slice(first := index["rows"][track], first + len(numbers))
        c2w = np.zeros((len(numbers), 4, 4))
        c2w[:, :3], c2w[:, 3, 3] = index["c2w"][rows] * (1, 1, 1, scale), 1
        lenses = index["lenses"][rows].astype(np.float64)
        intrinsics, depth = _in_pixels(lenses, frames), index.strings("depth")[track]
        cameras.append(Camera(frames, positions, c2w, intrinsics, lenses[:, 6:], depth, scale))
    return cameras, numbers


def _pictures(index: Index, track: int) -> Frames:
    place, names = index.strings("pictures")[track], index.strings("names")[track]
    if not names:
        return video_file(place)
    files = [place + name for name in names.split("\0")]
    # Tools that estimate poses ignore EXIF, so it holds only if their size is the turned one.
    header, lens = read_header(files[0]), Lens(*index["lenses"][index["rows"][track]].tolist())
    turn = (lens.width - lens.height) * (header.width - header.height) < 0
    return ImageFrames(files, turn)


def _in_pixels(lenses: NDArray[np.float64], frames: Frames) -> NDArray[np.float64]:
    actual = frames.size[::-1]
    stretch = actual / np.where(lenses[:, 4:6] > 0, lenses[:, 4:6], actual)
    intrinsics = lenses[:, :4] * np.tile(stretch, 2)
    intrinsics[:, 1] = np.where(intrinsics[:, 1] > 0, intrinsics[:, 1], intrinsics[:, 0])
    return intrinsics
