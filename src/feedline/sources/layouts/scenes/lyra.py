"""Lyra and ViPE: `rgb/`, `pose/`, `intrinsics/` and `depth/`, once or under `0/`, `1/`, …"""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.media.video_index import estimate_length
from feedline.sources.files.listing import contents, subfolders
from feedline.sources.indexing.index import Watch
from feedline.sources.layouts.scenes.layout import Scene, Scenes
from feedline.sources.layouts.scenes.tracks import (
    ABSENT,
    NO_POSE,
    Lens,
    Track,
    is_pose,
    refuse_lens,
)
from feedline.sources.layouts.videos.sequences import natural_files
from feedline.sources.source import Note
from feedline.storage.files import read_bytes
from feedline.storage.path import StoragePath

Values = dict[int, NDArray[np.float64]]  # by frame number
_PARTS = {"rgb": ".mp4", "pose": ".npz", "intrinsics": ".npz"}


class Lyra(Scenes):
    format = "lyra"
    looks_like = "rgb/<key>.mp4 with pose/<key>.npz and intrinsics/<key>.npz, or 0/, 1/, … of such"

    @classmethod
    def scenes_in(cls, path: Path, watch: Watch) -> Iterator[Scene]:
        keys = set()
        for tree in _trees(path):
            for part in {"rgb", "pose"}.intersection(contents(str(tree)).folders):
                watch(tree / part)
                keys |= {
                    StoragePath(file).stem
                    for file in natural_files(str(tree / part), (_PARTS[part],))
                }
        return (Scene(path, key) for key in sorted(keys))

    @classmethod
    def tracks(
        cls, scene: Scene, split: str | None, notes: list[Note], watch: Watch
    ) -> list[Track]:
        cameras = []
        for tree in _trees(scene.folder):
            video, pose, intrinsics = files = [
                tree / part / f"{scene.key}{suffix}" for part, suffix in _PARTS.items()
            ]
            depth = tree / "depth" / f"{scene.key}.zip"
            for file in (*files, depth):
                watch(file)
            if absent := next((file for file in files if not file.is_file()), None):
                notes.append(Note("files that a scene needs absent", str(absent)))
                return []
            poses, lenses = _read(pose, (4, 4)), _read_lenses(intrinsics)
            posed = {at for at in poses.keys() & lenses.keys() if is_pose(poses[at])}
            length = estimate_length(str(video), len(posed))
            present = posed if length is None else set(range(length))  # a bad record, later on
            for kind, frames in ((ABSENT, posed - present), (NO_POSE, present - posed)):
                notes += [Note(kind, str(video), None, f"frame {at}") for at in sorted(frames)]
            cameras.append((posed & present, poses, lenses, video, depth))
        numbers = sorted(set.intersection(*(camera[0] for camera in cameras)))
        return [
            Track(
                numbers,
                np.array([poses[at][:3] for at in numbers]),
                np.array([Lens(*lenses[at]) for at in numbers]),
                str(video),
                depth=str(depth) if depth.is_file() else "",
            )
            for _, poses, lenses, video, depth in cameras
        ]


def _trees(folder: Path) -> list[Path]:
    """Each camera's folder."""

    def is_tree(tree: Path) -> bool:
        return (tree / "rgb").is_dir() and (tree / "pose").is_dir()

    if is_tree(folder):
        return [folder]
    if not is_tree(folder / "0"):
        return []
    numbered = (tree for tree in subfolders(folder) if tree.name.isdecimal() and is_tree(tree))
    return sorted(numbered, key=lambda tree: int(tree.name))


def _read_lenses(file: Path) -> Values:
    types = file.with_name(f"{file.stem}_camera.txt")  # ViPE's, with lines like "0: PINHOLE"
    if types.is_file():
        for word in read_bytes(str(types)).decode("utf-8-sig", "replace").split()[1::2]:
            if word != "PINHOLE":
                raise refuse_lens(types, word)
    return {at: values for at, values in _read(file, (4,)).items() if min(values[:2]) > 0}


def _read(file: Path, shape: tuple[int, ...]) -> Values:
    """The rows of `data` that are finite, by `inds`."""
    data = read_bytes(str(file))
    try:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            numbers, rows = arrays["inds"].astype(np.int64), arrays["data"].astype(np.float64)
        if numbers.ndim != 1 or rows.shape != (len(numbers), *shape):
            raise ValueError(f"their shapes are {numbers.shape} and {rows.shape}")
    except MemoryError:
        raise
    except Exception as error:
        raise FeedlineError(
            f'{file} must be an .npz of the number arrays "inds" [F] and "data" '
            f"[F, {', '.join(map(str, shape))}]: {error}"
        ) from error
    pairs = zip(numbers.tolist(), rows, strict=True)
    return {at: row for at, row in pairs if at >= 0 and np.isfinite(row).all()}
