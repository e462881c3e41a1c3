"""What the tasks on several frames share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline.errors import FeedlineError
from feedline.geometry.view import Context, View
from feedline.geometry.warping import warp_flow, warp_frame, warp_intrinsics, warp_nearest
from feedline.loader.recipes.recipe import Recipe, Rows, Sample
from feedline.media.picture import MediaStore
from feedline.sources.subset import SourceSubset
from feedline.transforms.reel import Excerpt, Reel, ReelView

#: By the name of a field of `Excerpt`, one array per frame.
Layers = Mapping[str, Any]

# How each layer of pixels is moved, its type, and the shape of one pixel.
_WARPS: dict[str, tuple[Any, DTypeLike, tuple[int, ...]]] = {
    "frames": (warp_frame, np.uint8, (3,)),
    "masks": (warp_nearest, np.bool, ()),
    "flow_forward": (warp_flow, np.float32, (2,)),
    "flow_backward": (warp_flow, np.float32, (2,)),
    "depth": (warp_nearest, np.float32, ()),
}
_POSES = {"intrinsics": (4,), "c2w": (4, 4)}


class SequenceRecipe(Recipe):
    reads_in_part = True
    #: The layers that every sample has, besides its frames.
    required: ClassVar[tuple[str, ...]] = ()

    def view(self, sample: Sample, store: MediaStore, context: Context) -> View:
        size = sample.record.size
        reel = Reel(sample.record, store.cache, None if sample.training else sample.piece, size)
        return ReelView(size, (), (), reel, context)

    def render(self, view: View, rows: Rows) -> None:
        self._render(view, rows)

    def to_record(self, view: View, original: Any) -> Excerpt:
        return Excerpt(original.id, **self._render(view, _own_row))

    def from_record(self, record: Excerpt, before: View) -> View:
        count = len(before.marks.choice.frames)
        layers = {name: _checked(record, name, count) for name in _layers_of(record)}
        if missing := {"frames", *self.required} - layers.keys():
            raise FeedlineError(f"A transform of yours took `{min(missing)}` from {record.id}.")
        size = layers["frames"].shape[1:3]
        old = before.marks
        edited = Excerpt(record.id, **layers)
        reel = Reel(old.record, old.cache, old.piece, size, choice=old.choice, edited=edited)
        return ReelView(size, (), (), reel, before.context)

    @abstractmethod
    def paint(self, reel: Reel, out: NDArray[np.uint8]) -> None:
        """Read the chosen frames, and warp them into `out`, which is [T, H, W, 3]."""

    @abstractmethod
    def layers(self, reel: Reel) -> Layers:
        """What else the record has for the chosen frames, before the matrix."""

    def complete(self, reel: Reel, done: dict[str, NDArray[Any]], rows: Rows) -> None:
        """Add to the rendered layers what the record did not have."""

    def _render(self, view: View, rows: Rows) -> dict[str, NDArray[Any]]:
        reel: Reel = view.marks
        shape = (len(reel.choice.frames), *view.size)
        done: dict[str, NDArray[Any]] = {}
        if reel.edited:
            layers = _layers_of(reel.edited)
        else:
            done["frames"] = rows("frames", (*shape, 3), np.uint8)
            self.paint(reel, done["frames"])
            layers = self.layers(reel)
        for name, values in layers.items():
            if name in _WARPS:
                warp, dtype, pixel = _WARPS[name]
                done[name] = rows(name, (*shape, *pixel), dtype)
                for value, out in zip(values, done[name], strict=True):
                    warp(value, reel.size, reel.matrix, out)
            else:
                done[name] = rows(name, (shape[0], *_POSES[name]), np.float32)
                moves = name == "intrinsics"
                done[name][...] = warp_intrinsics(values, reel.matrix) if moves else values
        for effect in view.effects:  # as one tall picture, so that contrast has one mean
            effect.apply(done["frames"].reshape(-1, view.width, 3))
        self.complete(reel, done, rows)
        return done


def require_files(subsets: Sequence[SourceSubset], kind: type, what: str) -> None:
    for subset in subsets:
        if not isinstance(subset.source, kind):
            raise FeedlineError(
                f"The source {subset.name} is a `dataset`, but this task reads {what} from a "
                "`path`. To train on a dataset of your own, give it to `Loader` directly."
            )


def _own_row(name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return np.empty(shape, dtype)


def _layers_of(record: Excerpt) -> Layers:
    values = ((field.name, getattr(record, field.name)) for field in fields(record)[1:])
    return {name: value for name, value in values if value is not None}


def _checked(record: Excerpt, name: str, count: int) -> NDArray[Any]:
    """A layer as the user's transform left it."""
    value = np.asarray(getattr(record, name))
    if name in _WARPS:
        _, dtype, pixel = _WARPS[name]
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
