"""The data of any task on several frames, which share one matrix and one change of colours."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from feedline.errors import FeedlineError
from feedline.geometry.affine import Size
from feedline.geometry.tile import IMAGES, Tile
from feedline.geometry.view import Context, Targets, View
from feedline.geometry.warping import reading_size, warp_frame
from feedline.loader.recipes.recipe import Recipe, Rows, Sample
from feedline.media.cache import PixelCache
from feedline.media.picture import MediaStore
from feedline.sources.subset import SourceSubset
from feedline.targets.cameras import Cameras
from feedline.targets.frames import DEPTH, FLOW, HOLES, PICTURES, FrameLayer, FrameSelection

_LAYERS = {
    "frames": PICTURES,
    "masks": HOLES,
    "flow_forward": FLOW,
    "flow_backward": FLOW,
    "depth": DEPTH,
}
_POSES = {"intrinsics": (4,), "c2w": (4, 4)}


@dataclass
class FramesRecord:
    """The T chosen frames as rendered so far, which is what the user's own transform gets."""

    id: str
    frames: NDArray[np.uint8]  #: [T, H, W, 3]
    masks: NDArray[np.bool] | None = None  #: [T, H, W]
    flow_forward: NDArray[np.float32] | None = None  #: [T, H, W, 2]
    flow_backward: NDArray[np.float32] | None = None
    depth: NDArray[np.float32] | None = None  #: [T, H, W]
    intrinsics: NDArray[np.float32] | None = None  #: [T, 4]
    c2w: NDArray[np.float32] | None = None  #: [T, 4, 4]
    label: int | None = None  #: of a video that has a class


class SequenceRecipe(Recipe):
    @abstractmethod
    def layers(self, sample: Sample, cache: PixelCache | None) -> dict[str, FrameLayer]:
        """Those of the chosen frames."""

    @abstractmethod
    def draw_strip(
        self, batch: Any, at: int, longest: int, classes: Sequence[str]
    ) -> tuple[Image.Image, str]:
        """A sample, with no frame longer than `longest` pixels, and its caption."""

    def draw_record(
        self, record: Any, prediction: Mapping[str, Any], classes: Sequence[str]
    ) -> Image.Image | None:
        """A whole video with what was predicted of it, for `predict --out`."""
        return None

    def targets_of(self, sample: Sample) -> Targets:
        return {}

    def for_prediction(self, transforms: list[Any], options: Mapping[str, Any]) -> list[Any]:
        """Validation's list of transforms, for a source with these `options`."""
        return transforms

    def chosen_files(self, sample: Sample | None, chooser: Any, rng: Generator) -> list[str]:
        if not (sample and sample.record.has_frame_files):  # a video's length takes a whole decode
            return []
        piece = None if sample.training else sample.piece
        return sample.record.chosen_files(chooser(sample.record, piece, rng))

    def view(self, sample: Sample, store: MediaStore, context: Context) -> View:
        record, layers = sample.record, self.layers(sample, store.cache)
        return _view(record.size, layers, record, sample.choice, self.targets_of(sample), context)

    def to_record(self, view: View, id_: str) -> FramesRecord:
        painted = self.render(view, lambda name, shape, dtype: np.empty(shape, dtype))
        cameras = view.targets["cameras"].values() if "cameras" in view.targets else {}
        return FramesRecord(id_, painted.pop(IMAGES), **painted, **cameras, label=None)

    def from_record(self, record: FramesRecord, before: View, classes: int) -> View:
        old = before.targets["frames"]
        given = [name for name in (*_LAYERS, *_POSES) if getattr(record, name) is not None]
        arrays = {name: _checked(record, name, len(old.choice.frames)) for name in given}
        has_cameras = "cameras" in before.targets
        if missing := {"frames", *(_POSES if has_cameras else ())} - arrays.keys():
            raise FeedlineError(f"A transform of yours took `{min(missing)}` from {record.id}.")
        targets = {"cameras": Cameras(arrays["intrinsics"], arrays["c2w"])} if has_cameras else {}
        layers = {
            IMAGES if name == "frames" else name: kind.holding(arrays[name])
            for name, kind in _LAYERS.items()
            if name in arrays
        }
        size = arrays["frames"].shape[1:3]
        return _view(size, layers, old.record, old.choice, targets, before.context)


def video_frames(sample: Sample, cache: PixelCache | None) -> FrameLayer:
    """The chosen frames of a video, which are decoded at no more than the size that is needed."""
    video, frames = sample.record, sample.choice.frames

    def paint(tile: Tile, out: NDArray[np.uint8]) -> None:
        size = reading_size(tile.size, tile.size, tile.matrix, out.shape[1:3])
        read = video.read if sample.training else video.read_exactly
        for pixels, place in zip(read(frames, size, cache), out, strict=True):
            warp_frame(pixels, tile.size, tile.matrix, place)

    return PICTURES._replace(frames=frames, read=paint)


def blank_row(name: str, kind: FrameLayer, frames: NDArray[Any], rows: Rows) -> NDArray[Any]:
    """For a layer that a sample lacks, since a batch's fields do not depend on its records."""
    row = rows(name, (*frames.shape[:3], *kind.pixel), kind.dtype)
    row[...] = kind.fill
    return row


def require_files(subsets: Sequence[SourceSubset], kind: type, what: str) -> None:
    for subset in subsets:
        if not isinstance(subset.source, kind):
            raise FeedlineError(
                f"The source {subset.name} is a `dataset`, but this task reads {what} from a "
                "`path`. To train on a dataset of your own, give it to `Loader` directly."
            )


def _view(
    size: Size,
    layers: Mapping[str, FrameLayer],
    record: Any,
    choice: Any,
    targets: Targets,
    context: Context,
) -> View:
    targets = {"frames": FrameSelection(record, choice, tuple(layers)), **targets}
    return View.of(size, layers, targets, context)._replace(confines=False)


def _checked(record: FramesRecord, name: str, count: int) -> NDArray[Any]:
    """A layer as the user's transform left it."""
    value = np.asarray(getattr(record, name))
    if name in _LAYERS:
        dtype, pixel = _LAYERS[name].dtype, _LAYERS[name].pixel
        wanted: tuple[Any, ...] = (count, "H", "W", *pixel)
    else:
        dtype, wanted = np.float32, (count, *_POSES[name])
    fits = value.ndim == len(wanted) and all(
        side == want or (side and isinstance(want, str))
        for side, want in zip(value.shape, wanted, strict=True)
    )
    if not fits or (name == "frames" and value.dtype != np.uint8):
        raise FeedlineError(
            f"After a transform of yours, `{name}` of {record.id} is {value.dtype} "
            f"{list(value.shape)}; it must be {np.dtype(dtype)} [{', '.join(map(str, wanted))}]."
        )
    return np.ascontiguousarray(value, dtype)
