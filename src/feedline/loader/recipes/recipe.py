"""What the loader, and whatever draws its batches, need to know about a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray
from PIL import Image

from feedline.errors import FeedlineError
from feedline.geometry.affine import Size
from feedline.geometry.view import Context, Targets, Transform, View
from feedline.loader.recipes.batch import Batch
from feedline.media.picture import MediaStore
from feedline.sources.source import Kind
from feedline.sources.subset import SourceSubset
from feedline.sources.user_dataset import UserDataset
from feedline.targets.pixels import PixelTarget
from feedline.targets.target import Target


class Defaults(NamedTuple):
    """What a plan gets when it does not say, written as it would be in the plan."""

    size: Size
    transforms: list[Any]
    val_transforms: list[Any]


class Sample(NamedTuple):
    """A record that was drawn, and where from."""

    record: Any
    subset: SourceSubset
    #: In `subset`.
    index: int  # type: ignore[assignment]
    training: bool
    piece: int = 0  #: of a validation record that is served in pieces
    choice: Any = None  #: of its frames, by the recipe's `chooser`


class Rows(Protocol):
    def __call__(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """The current sample's row, not cleared, of the batch's array called `name`."""


class Recipe(ABC):
    """A task's data: it turns a record into a view, and finished views into a batch."""

    kind: ClassVar[Kind | None] = None  #: of the layouts it reads; None for datasets alone
    targets: ClassVar[Sequence[type[Target]]] = ()  #: the kinds of label that a dataset must give
    dataset: ClassVar[type[UserDataset]] = UserDataset  #: reads the items of a plan's `dataset`
    transforms: ClassVar[Mapping[str, type]]  #: those that a plan may name
    refusals: ClassVar[Mapping[str, str]] = {}  #: why it may not name some others
    #: The transform that chooses a record's frames. It runs first, listed or not, and validation
    #: takes its settings from the last stage.
    chooser: ClassVar[str | None] = None
    fit: ClassVar[Transform]  #: ends a list of transforms that has not reached the stage's size
    #: Above the report's worst mistakes.
    mistakes_note: ClassVar[str] = ""
    #: What the log should say about the data, from a recipe that is `for_sources`.
    remarks: Sequence[str] = ()

    @abstractmethod
    def defaults(self, model: str | None) -> Defaults: ...

    def for_sources(self, subsets: Sequence[SourceSubset]) -> "Recipe":
        """The recipe for this data. A batch's fields must not depend on which records it drew."""
        return self

    def takes_crops(self) -> bool:
        """Whether its records are single pictures whose labels hold for any crop of them."""
        moving = (
            issubclass(kind, PixelTarget) or kind.then is not Target.then for kind in self.targets
        )
        is_taken = any("crops" in kind.names() for kind in self.targets)
        return self.chooser is None and not any(moving) and not is_taken

    def pieces(self, transforms: Sequence[Transform]) -> int | Callable[[Any], int]:
        """How many samples validation makes of each record, or a function of the record."""
        return 1

    def windows(self, settings: dict[str, Any], trained: Sequence[Transform]) -> Any:
        """The entry that ends validation's transforms, for a plan's `val_window`."""
        raise FeedlineError("this task cannot be validated in windows.")

    def keeps_size(self, transforms: Sequence[Transform], training: bool) -> bool:
        """Whether pictures keep the size that `transforms` leave them, and so come one by one."""
        return False

    def chosen_files(self, sample: Sample | None, chooser: Any, rng: Generator) -> list[str]:
        """Those that the frames which the `chooser` will take are read from, each whole."""
        return []

    @abstractmethod
    def view(self, sample: Sample, store: MediaStore, context: Context) -> View:
        """The record before any transform. No picture is decoded yet."""

    @abstractmethod
    def to_record(self, view: View, id_: str) -> Any:
        """A record of the pixels rendered so far, for the user's own transform."""

    @abstractmethod
    def from_record(self, record: Any, before: View, classes: int) -> View:
        """The view of what the user's transform made of `to_record(before)`."""

    def render(self, view: View, rows: Rows) -> dict[str, NDArray[Any]]:
        """Paint each layer into the batch, and give the sample's rows."""
        painted = {name: rows(name, *layer.form(view.size)) for name, layer in view.layers.items()}
        for name, out in painted.items():
            view.paint(out, name)
        return painted

    @abstractmethod
    def collate(
        self,
        targets: Sequence[Targets],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Transform],
        classes: int,
        **common: Any,
    ) -> Batch:
        """The batch, from each sample's final targets and the arrays that `render` filled."""

    def sample_bytes(self, size: Size, transforms: Sequence[Transform]) -> int:
        """About how much `render` writes, so that buffers need not grow during a run."""
        return 3 * size[0] * size[1]

    def draw_mistake(
        self, sample: Sample, mistake: Mapping[str, Any], classes: Sequence[str], longest: int
    ) -> tuple[Image.Image | None, str]:
        """One of a summary's `mistakes`, and its caption. None for the sample as it was served."""
        return None, ""
