"""A COLMAP reconstruction: `images/` beside `sparse/0`, as text or binary."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from feedline.errors import FeedlineError
from feedline.sources.files.listing import (
    IMAGE_SUFFIXES,
    clean_name,
    contents,
    files_in,
    subfolders,
    walk,
)
from feedline.sources.indexing.index import Watch
from feedline.sources.layouts.scenes.layout import Scene, Scenes
from feedline.sources.layouts.scenes.tracks import (
    ABSENT,
    NO_POSE,
    Lens,
    Track,
    inverted,
    refuse_lens,
)
from feedline.sources.layouts.videos.sequences import natural
from feedline.sources.source import Note
from feedline.storage import tree
from feedline.storage.files import read_bytes

_WORK = ("colmap", "distorted")  # where nerfstudio and Gaussian splatting leave sparse/
# The models' parameters in COLMAP's order, by the fields of `Lens`; `f` is both focal lengths.
_MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
}


class Colmap(Scenes):
    format = "colmap"
    looks_like = "images/ beside a COLMAP model in sparse/0"

    @classmethod
    def scenes_in(cls, path: Path, watch: Watch) -> Iterator[Scene]:
        if _model_folders(path, watch):
            yield Scene(path)

    @classmethod
    def tracks(
        cls, scene: Scene, split: str | None, notes: list[Note], watch: Watch
    ) -> list[Track]:
        models = {}
        for folder in _model_folders(scene.folder, watch):
            for file in folder.iterdir():
                watch(file)
            try:
                models[folder] = _read_model(folder)
            except FeedlineError:
                if not models:
                    raise
        # COLMAP numbers its models as it makes them, and the first may be a false start.
        folder = max(models, key=lambda each: models[each].num_reg_images())
        notes += [Note("smaller COLMAP models left out", str(f)) for f in models if f != folder]
        model = models[folder]
        posed = {
            clean_name(image.name.replace("\\", "/")): image
            for image in model.images.values()
            if image.has_pose
        }
        pictures = _pictures(scene.folder, next(iter(posed), ""))
        files = walk(pictures, IMAGE_SUFFIXES, watch) if pictures.is_dir() else ()
        present = {clean_name(name): name for name in files}
        numbers, poses, lenses, names = [], [], [], []
        for number, name in enumerate(sorted(posed.keys() | present, key=natural)):
            if name in posed and name in present:
                numbers.append(number)
                poses.append(inverted(posed[name].cam_from_world().matrix()))
                lenses.append(_lens(model.cameras[posed[name].camera_id], folder))
                names.append(present[name])
            else:
                notes.append(Note(ABSENT if name in posed else NO_POSE, str(pictures / name)))
        return [Track(numbers, poses, lenses, f"{pictures}/", names)]


def _model_folders(scene: Path, watch: Watch) -> list[Path]:
    """COLMAP's undistorter writes its model directly into `sparse`."""
    inner = contents(str(scene)).folders
    tops = [scene / "sparse"] if "sparse" in inner else []
    tops += [
        scene / f / "sparse" for f in _WORK if f in inner and not (scene / f / "images").is_dir()
    ]
    for top in tops:
        watch(top)
        for folders in ([f for f in subfolders(top) if f.name.isdecimal()], [top]):
            if found := [folder for folder in folders if _has_model(folder, watch)]:
                return found
    return []


def _has_model(folder: Path, watch: Watch) -> bool:
    watch(folder)
    return not {"cameras.bin", "cameras.txt"}.isdisjoint(contents(str(folder)).files)


def _pictures(scene: Path, name: str) -> Path:
    """images/, or else the first folder with an image of this `name`."""
    if (usual := scene / "images").is_dir():
        return usual
    folders = [*subfolders(scene), scene, *([scene.parent / "images"] * (scene.name in _WORK))]
    return next((folder for folder in folders if (folder / name).is_file()), usual)


def _read_model(folder: Path) -> Any:
    try:
        import pycolmap
    except ImportError:
        raise FeedlineError(
            f"{folder} is a COLMAP model, which needs the extra feedline[colmap]: "
            "pip install pycolmap"
        ) from None
    try:
        if tree.is_local(str(folder)):
            return pycolmap.Reconstruction(str(folder))
        with TemporaryDirectory() as copy:  # pycolmap opens the files itself
            for file in files_in(folder, (".bin", ".txt")):
                (Path(copy) / file.name).write_bytes(read_bytes(str(file)))
            return pycolmap.Reconstruction(copy)
    except FeedlineError:
        raise
    except Exception as error:
        raise FeedlineError(
            f"{folder} cannot be read as a COLMAP model ({error}); it needs whole cameras, images "
            "and points3D files, all text or all binary."
        ) from error


def _lens(camera: Any, folder: Path) -> Lens:
    if camera.model.name not in _MODELS:
        raise refuse_lens(folder, camera.model.name)
    values = dict(zip(_MODELS[camera.model.name].split(), camera.params.tolist(), strict=True))
    if "f" in values:
        values["fx"] = values["fy"] = values.pop("f")
    return Lens(width=camera.width, height=camera.height, **values)
