"""What the scene layouts share: finding scenes and splits, the options, and the records."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from feedline.errors import FeedlineError
from feedline.media.depth import openexr
from feedline.sources.files.listing import clean_name, scanned, split_folders, subfolders
from feedline.sources.files.memory import remembered
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.layouts.scenes.record import SceneRecord
from feedline.sources.layouts.scenes.tracks import Track, pack, unpack
from feedline.sources.source import Layout, Note
from feedline.storage.concurrency import concurrently
from feedline.storage.index import Index
from feedline.storage.path import StoragePath

_DEPTH = 2  # scenes may lie this many folders below the source
_SAMPLED = 8  # recognition looks into this many subfolders of a folder


class Scene(NamedTuple):
    """Where a scene is described."""

    folder: Path
    key: str = ""  # its name, where one folder holds many
    file: str = ""  # the description that the user chose, where the folder has several


class Scenes(Layout[SceneRecord]):
    """One scene or a folder of scenes. A layout says where its scenes are and how to read one."""

    kind = "scenes"
    options = ("scene_scale", "gap", "extras")

    @classmethod
    @abstractmethod
    def scenes_in(cls, path: Path, watch: Watch) -> Iterator[Scene]:
        """The scenes that this very folder, or file, describes."""

    @classmethod
    @abstractmethod
    def tracks(
        cls, scene: Scene, split: str | None, notes: list[Note], watch: Watch
    ) -> list[Track]:
        """One per camera. What is left out is added to `notes`."""

    @classmethod
    def splits_of(cls, scene: Scene) -> list[str]:
        """The splits into which a scene divides its own frames."""
        return []

    def __init__(
        self,
        path: Path,
        split: str | None,
        scene_scale: float = 1.0,
        gap: Sequence[int] | None = None,
        extras: Mapping[str, str] | None = None,
    ) -> None:
        self._scale, self._extras = scene_scale, dict(extras or {})
        self._gap = None if gap is None else (gap[0], gap[-1])
        _check_options(path, scene_scale, gap, self._extras)
        identity = (type(self).__name__, path, split, self._extras)
        self._index = stored_index(identity, partial(self._scan, path, split))
        self._files = self._index.strings("files")
        self._extra_files = {name: self._index.strings(f"extras.{name}") for name in self._extras}
        self.ids = self._index.strings("ids")
        self.notes = [Note(*note) for note in self._index.facts["notes"]]
        depth = next(filter(None, self._index.strings("depth")), "")
        self.has_depth = bool(depth)  #: in any scene
        if depth:
            openexr(depth)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(cls._first(path))

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        if folders := cls._split_folders(path):
            return list(folders)
        return cls.splits_of(first) if (first := cls._first(path)) else []

    def __getitem__(self, index: int) -> SceneRecord:
        index = range(len(self))[index]
        assemble = partial(unpack, self._index, index, self._scale)
        extras = {name: files[index] for name, files in self._extra_files.items()}
        return SceneRecord(self.ids[index], self.file(index), assemble, self._gap, extras)

    def file(self, index: int) -> str:
        return self._files[index]

    def annotations(self) -> Sequence[NDArray[Any]]:
        return [self._index[name] for name in ("rows", "numbers")]

    @classmethod
    @remembered
    def _first(cls, path: Path) -> Scene | None:
        return next(cls._find(path, Watch(), _SAMPLED), None)

    @classmethod
    def _find(cls, path: Path, watch: Watch, most: int | None = None) -> Iterator[Scene]:
        def look(folder: Path) -> tuple[list[Scene], list[Path]]:
            if not most:
                watch(folder)
            scenes = list(islice(cls.scenes_in(folder, watch), most and 1))
            return scenes, [] if scenes or not depth else subfolders(folder)[:most]

        level = [path]
        for depth in range(_DEPTH, -1, -1):  # noqa: B007
            looked, level = concurrently(look, level), []
            for scenes, below in looked:
                yield from scenes
                level += below

    @classmethod
    def _split_folders(cls, path: Path) -> dict[str, Path]:
        """None where `train` holds a scene's images, or is a scene among others."""
        if any(cls.scenes_in(path, Watch())):
            return {}
        named = split_folders(path, cls._holds_scenes)
        folders = {name: at for name, at in named.items() if cls.recognises(at)}
        others = (at for at in subfolders(path) if at not in folders.values())
        return {} if len(folders) == 1 and any(map(cls.recognises, others)) else folders

    @classmethod
    def _holds_scenes(cls, folder: Path) -> bool:
        """A scene that is called toy_train is no split."""
        return (first := cls._first(folder)) is not None and first != Scene(folder)

    def _scan(self, path: Path, split: str | None, watch: Watch) -> Index:
        watch(path)
        root = path if path.is_dir() else path.parent
        notes: list[Note] = []
        found: dict[str, tuple[Scene, list[Track]]] = {}

        def read(scene: Scene) -> tuple[list[Track], list[Note]]:
            own: list[Note] = []
            return self.tracks(scene, split, own, watch), own

        listed = list(self._find(self._split_folders(path).get(split or "", path), watch))
        for scene, (tracks, own) in zip(
            listed, scanned("Reading scenes", read, listed), strict=True
        ):
            place = scene.folder / scene.key
            notes += own
            if tracks and tracks[0].numbers:
                name = place.name if place == root else place.relative_to(root).as_posix()
                found[clean_name(name)] = (scene, tracks)
            else:
                notes.append(Note("scenes without frames left out", str(place)))
        if not found:
            why = f" Among the {notes[0].kind}: {notes[0].file} {notes[0].detail}" if notes else ""
            raise FeedlineError(
                f"{path} has no frame with both a picture and a pose; expected "
                f"{self.looks_like}.{why.rstrip()}"
            )
        ids = sorted(found)
        scenes, all_tracks = zip(*(found[id] for id in ids), strict=True)
        extras = {
            f"extras.{name}": [_extra_file(pattern, scene, root, watch) for scene in scenes]
            for name, pattern in self._extras.items()
        }
        files = [tracks[0].pictures.rstrip("/") for tracks in all_tracks]
        return pack(list(all_tracks), {"notes": notes}, ids=ids, files=files, **extras)


def _check_options(
    path: Path, scale: float, gap: Sequence[int] | None, extras: dict[str, str]
) -> None:
    if not 0 < scale < math.inf:
        raise FeedlineError(f"scene_scale of {path} is {scale}; it must be a positive number.")
    if gap is not None and not (len(gap) == 2 and 0 <= gap[0] <= gap[1]):
        raise FeedlineError(f"gap of {path} is {gap}; give [min, max], in frames.")
    for name, pattern in extras.items():
        if not str(pattern).endswith(".safetensors"):
            raise FeedlineError(
                f'extras.{name} of {path} is "{pattern}"; only .safetensors files are read, since '
                "a pickle can run code. Save the tensors with safetensors.torch.save_file."
            )


def _extra_file(pattern: str, scene: Scene, root: Path, watch: Watch) -> str:
    name = StoragePath(str(pattern).replace("{key}", scene.key or scene.folder.name)).expanduser()
    for file in (root / name, scene.folder / name):
        watch(file.parent)
        if file.is_file():
            return str(file)
    raise FeedlineError(f"{root / name} does not exist; `extras` needs a file for every scene.")
