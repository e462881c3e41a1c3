"""`transforms.json`, as nerfstudio, instant-ngp and the original NeRF write it."""

import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.sources.files.finder import Finder, without_namesakes
from feedline.sources.files.listing import IMAGE_SUFFIXES, contents, split_name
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
from feedline.sources.layouts.videos.sequences import natural
from feedline.sources.source import Note
from feedline.storage.concurrency import concurrently
from feedline.storage.files import read_bytes
from feedline.storage.path import StoragePath

_PINHOLES = ("SIMPLE_PINHOLE", "PINHOLE", "SIMPLE_RADIAL", "RADIAL", "OPENCV", "FULL_OPENCV")
_OTHER_LENSES = {"is_fisheye": "fisheye", "equirectangular": "panorama", "latlong": "panorama"}
_LISTED = ("k1", "k2", "k3", "k4", "p1", "p2")  # the order of nerfstudio's "distortion_params"
_SPLITS = ("train", "val", "valid", "validation", "test")
_OPENGL_TO_OPENCV = (1, -1, -1, 1)  # by column: y and z turn round
_LARGEST = 1e30


class Nerf(Scenes):
    format = "nerf"
    looks_like = "transforms.json, or transforms_train.json and its siblings, beside the images"

    @classmethod
    def scenes_in(cls, path: Path, watch: Watch) -> Iterator[Scene]:
        if path.name.startswith("transforms") and path.suffix.lower() == ".json":
            yield Scene(path.parent, file=path.name)
        elif _has(path, "transforms.json") or _split_files(path):
            yield Scene(path)

    @classmethod
    def splits_of(cls, scene: Scene) -> list[str]:
        return [] if scene.file else list(_split_files(scene.folder))

    @classmethod
    def tracks(
        cls, scene: Scene, split: str | None, notes: list[Note], watch: Watch
    ) -> list[Track]:
        files = {} if scene.file else _split_files(scene.folder)
        file = files.get(split or "train", scene.folder / (scene.file or "transforms.json"))
        watch(file)
        if not file.is_file():
            return []
        numbers, poses, lenses, names = [], [], [], []
        frames = _frames(file)
        pictures = _pictures(scene.folder, [name for name, _, _ in frames], watch)
        for number, (name, place, frame) in enumerate(frames):
            try:
                pose, lens = _pose(frame), _lens(frame, file)
            except (TypeError, ValueError, OverflowError) as error:
                if isinstance(error, FeedlineError):
                    raise
                raise FeedlineError(f"{file}: frames[{place}]: {error}.") from error
            if pose is None:
                notes.append(Note(NO_POSE, str(file), None, name))
            elif picture := pictures[number]:
                numbers.append(number)
                poses.append(pose)
                lenses.append(lens)
                names.append(picture)
            else:
                notes.append(Note(ABSENT, str(file), None, name))
        return [Track(numbers, poses, lenses, f"{scene.folder}/", names)]


def _split_files(folder: Path) -> dict[str, Path]:
    files = {name: folder / f"transforms_{name}.json" for name in _SPLITS}
    return {split_name(name): file for name, file in files.items() if _has(folder, file.name)}


def _has(folder: Path, name: str) -> bool:
    _, files, cut = contents(str(folder))
    return name in files or (".json" in cut and (folder / name).is_file())


def _frames(file: Path) -> list[tuple[str, int, dict[str, Any]]]:
    """Each frame's path, place in the file and values, by name: some tools list them at random."""
    data = read_bytes(str(file))
    try:
        whole = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise FeedlineError(f"{file} is not valid JSON: {error}.") from error
    if not isinstance(whole, dict) or not isinstance(whole.get("frames"), list):
        raise FeedlineError(f'{file} must be an object with a list called "frames".')
    frames = []
    for place, frame in enumerate(whole["frames"]):
        name = frame.get("file_path") if isinstance(frame, dict) else None
        if not isinstance(name, str) or not name.isprintable() or len(name) > 4000:
            raise FeedlineError(
                f'{file}: frames[{place}] needs a "file_path" that names its image.'
            )
        own = {key: value for key, value in frame.items() if value is not None}
        frames.append((name.replace("\\", "/").removeprefix("./"), place, whole | own))
    return sorted(frames, key=lambda frame: natural(frame[0]))


def _pictures(folder: Path, names: list[str], watch: Watch) -> list[str | None]:
    """Each image's path from `folder`. Of a path from another machine, the end will do."""
    found = list(concurrently(lambda name: _picture(folder, name, watch), names))
    if all(found):
        return found
    finder, bases = Finder(watch), [folder, folder / "images"]

    def moved(name: str) -> str | None:
        file = next(filter(None, (finder.image(name, base) for base in bases)), None)
        return file and os.path.relpath(file, folder).replace(os.sep, "/")

    return without_namesakes(names, [f or moved(n) for f, n in zip(found, names, strict=True)])


def _picture(folder: Path, name: str, watch: Watch) -> str | None:
    """The image's path from `folder`. `name` may lack its extension."""
    if StoragePath(name).is_absolute():
        name = os.path.relpath(name, folder.resolve())
    watch((folder / name).parent)
    for suffix in ("", ".png", *IMAGE_SUFFIXES, ".JPG", ".PNG"):
        if (folder / f"{name}{suffix}").is_file():
            return name + suffix
    return None


def _pose(frame: dict[str, Any]) -> NDArray[np.float64] | None:
    if frame.get("transform_matrix") is None:
        return None
    matrix = np.array(frame["transform_matrix"], np.float64)
    if matrix.shape not in ((4, 4), (3, 4)):
        raise ValueError('"transform_matrix" must have 3 or 4 rows of 4 numbers')
    return matrix[:3] * _OPENGL_TO_OPENCV if is_pose(matrix) else None


def _lens(frame: dict[str, Any], file: Path) -> Lens:
    def number(key: str, default: float = 0) -> float:
        value = frame.get(key)
        try:
            if abs(result := default if value is None else float(value)) < _LARGEST:
                return result
        except (TypeError, ValueError):
            pass
        raise ValueError(f'"{key}" is {value!r}, which is not a finite number')

    def focal(axis: str, side: float) -> float:
        angle = number(f"camera_angle_{axis}")
        return side / (2 * math.tan(angle / 2)) if 1e-6 < angle < math.pi else 0

    model = str(frame.get("camera_model") or "OPENCV").strip().upper()
    model = next((name for key, name in _OTHER_LENSES.items() if frame.get(key)), model)
    if "ftheta_p0" in frame:  # instant-ngp's sign of that lens, even where it is 0
        model = "f-theta"
    if model not in _PINHOLES:
        raise refuse_lens(file, model)
    if (listed := frame.get("distortion_params")) is not None:
        if not isinstance(listed, list) or len(listed) != len(_LISTED):
            raise ValueError(f'"distortion_params" must be a list of {", ".join(_LISTED)}')
        frame = frame | dict(zip(_LISTED, listed, strict=True))
    # OpenCV's k4, k5 and k6 divide. nerfstudio has no k5 or k6, and its k4 multiplies r⁸.
    divides = model == "FULL_OPENCV" or number("k5") or number("k6")
    if number("k4") and (listed or not divides):
        raise ValueError(
            f'"k4" is {number("k4"):g}, which nerfstudio takes for an r⁸ term, and that cannot be '
            "read. Undistort the images first, or calibrate without k4. If it is the k4 of "
            'OpenCV\'s rational model, add "camera_model": "FULL_OPENCV"'
        )
    width, height = number("w"), number("h")
    sized = width > 0 and height > 0
    if not sized and "fl_x" not in frame:  # angles alone: measure in fractions of the image
        width = height = 1
        fx, fy, cx, cy = focal("x", 1), focal("y", 1), 0.5, 0.5
    elif sized or ("cx" in frame and "cy" in frame):
        fx = number("fl_x", focal("x", width))
        fy = number("fl_y", focal("y", height)) or fx
        cx, cy = number("cx", width / 2), number("cy", height / 2)
    else:
        raise ValueError('"fl_x" needs "cx" and "cy", or else "w" and "h"')
    if fx <= 0 or fy < 0:
        raise ValueError('it needs a positive "fl_x", or a "camera_angle_x" in radians')
    return Lens(fx, fy, cx, cy, width, height, *map(number, Lens._fields[6:]))
