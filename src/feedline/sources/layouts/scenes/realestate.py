"""RealEstate10K: a text file of cameras per scene, beside a folder of frames named by timestamp."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.sources.files.listing import IMAGE_SUFFIXES, contents, files_in
from feedline.sources.files.text import sample
from feedline.sources.indexing.index import Watch
from feedline.sources.layouts.scenes.layout import Scene, Scenes
from feedline.sources.layouts.scenes.tracks import ABSENT, NO_POSE, Lens, Track, inverted, is_pose
from feedline.sources.layouts.videos.sequences import natural_files
from feedline.sources.source import Note
from feedline.storage.files import read_bytes

_VALUES = 18  # after the timestamp: fx, fy, cx, cy, two zeros and a 3 × 4 matrix
_START = re.compile(r"\s*\S*\s*\n\s*[0-9]+(?:[ \t]+\S+){18}")  # an address, then a frame
_SAMPLED = 8  # text files looked at before a folder is taken for something else


class RealEstate(Scenes):
    format = "realestate10k"
    looks_like = "RealEstate10K's <key>.txt, each beside a folder <key>/ of <timestamp>.jpg"

    @classmethod
    def scenes_in(cls, path: Path, watch: Watch) -> Iterator[Scene]:
        if path.suffix == ".txt" and not path.is_dir():
            if _lists_cameras(path):
                yield Scene(path.parent, path.stem)
            return
        texts = [path / name for name in contents(str(path)).files if name.endswith(".txt")]
        if any(map(_lists_cameras, texts[:_SAMPLED])):
            folders = set(contents(str(path)).folders)
            for file in files_in(path, (".txt",)):
                if file.stem in folders or _lists_cameras(file):  # not a README
                    yield Scene(path, file.stem)

    @classmethod
    def tracks(
        cls, scene: Scene, split: str | None, notes: list[Note], watch: Watch
    ) -> list[Track]:
        file, folder = scene.folder / f"{scene.key}.txt", scene.folder / scene.key
        watch(file)
        watch(folder)
        rows = _read_rows(file)
        if not folder.is_dir():  # many of the videos are no longer online
            return []
        pictures = map(Path, natural_files(str(folder), IMAGE_SUFFIXES))
        present = {picture.stem.lstrip("0"): picture.name for picture in pictures}
        numbers, kept, names = [], [], []
        for number, (time, line, values) in enumerate(rows):
            name = present.pop(str(time).lstrip("0"), None)
            if name and all(abs(value) < 1e30 for value in values) and is_pose(_matrix(values)):
                numbers.append(number)
                kept.append(values)
                names.append(name)
            else:
                notes.append(Note(NO_POSE if name else ABSENT, str(file), line, str(time)))
        notes += [Note(NO_POSE, str(folder / name)) for name in present.values()]
        poses = inverted(np.reshape([_matrix(values) for values in kept], (-1, 3, 4)))
        lenses = np.array([Lens._make([*values[:4], 1, 1, *[0] * 8]) for values in kept])
        return [Track(numbers, poses, lenses, f"{folder}/", names)]


def _matrix(values: list[float]) -> NDArray[np.float64]:
    return np.reshape(values[6:], (3, 4))


def _lists_cameras(file: Path) -> bool:
    start = "\n".join(sample(file)[:1024].splitlines())
    return bool(_START.match(start)) and len(start.strip().partition("\n")[0].split()) == 1


def _read_rows(file: Path) -> list[tuple[int, int, list[float]]]:
    """Timestamp, line and values of each frame, in the order of time."""
    text = read_bytes(str(file)).decode("utf-8-sig", "replace")
    lines = [(at, line.split()) for at, line in enumerate(text.splitlines(), 1) if line.strip()]
    rows = []
    for line, (time, *words) in lines[bool(lines) and len(lines[0][1]) == 1 :]:
        try:
            values = [float(word) for word in words]
            if len(values) != _VALUES or min(values[:2]) <= 0:
                raise ValueError
            rows.append((int(time), line, values))
        except ValueError:
            raise FeedlineError(
                f"{file}, line {line}: expected a whole timestamp and {_VALUES} numbers between "
                "spaces: positive fx and fy, cx, cy, two zeros and a 3 × 4 matrix."
            ) from None
    return sorted(rows, key=lambda row: row[:2])
