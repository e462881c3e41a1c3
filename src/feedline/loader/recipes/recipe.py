"""What the loader needs to know about a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from numpy.typing import DTypeLike, NDArray

from feedline.geometry.affine import Size
from feedline.geometry.view import Context, Transform, View
from feedline.media.picture import MediaStore
from feedline.sources.source import Kind
from feedline.sources.subset import SourceSubset

if TYPE_CHECKING:
    from feedline.loader.recipes.batch import Batch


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


class Rows(Protocol):
    def __call__(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """The current sample's row, not cleared, of the batch's array called `name`."""


class Recipe(ABC):
    """Turns a record into a view, and finished views into a batch."""

    kind: ClassVar[Kind]  #: of the sources it reads
    transforms: ClassVar[Mapping[str, type]]  #: those that a plan may name
    refusals: ClassVar[Mapping[str, str]] = {}  #: why it may not name some others
    #: The transform that chooses a record's frames. It runs first, listed or not, and validation
    #: takes its settings from the last stage.
    chooser: ClassVar[str | None] = None
    fit: Transform  #: ends a list of transforms that has not reached the stage's size
    #: Whether a sample reads only some of its record's files, so that `verify` cannot speak for it.
    reads_in_part: ClassVar[bool] = False

    @abstractmethod
    def defaults(self, model: str | None) -> Defaults: ...

    def for_sources(self, subsets: Sequence[SourceSubset]) -> "Recipe":
        """The recipe for this data. A batch's fields must not depend on which records it drew."""
        return self

    def piece_length(self, transforms: Sequence[Transform]) -> int | None:
        """Validation serves a record in pieces of so many of its `len`, or else whole."""
        return None

    @abstractmethod
    def view(self, sample: Sample, store: MediaStore, context: Context) -> View:
        """The record before any transform. Nothing is decoded yet."""

    def verify(self, record: Any, store: MediaStore) -> None:  # noqa: B027
        """Raise `BadRecordError` if the record is bad."""

    @abstractmethod
    def to_record(self, view: View, original: Any) -> Any:
        """A record of the pixels rendered so far, for the user's own transform."""

    @abstractmethod
    def from_record(self, record: Any, before: View) -> View:
        """The view of what the user's transform made of `to_record(before)`."""

    @abstractmethod
    def render(self, view: View, rows: Rows) -> None:
        """Write the sample's pixels, and anything else of a fixed shape, into the batch."""

    @abstractmethod
    def collate(
        self,
        marks: Sequence[Any],
        arrays: Mapping[str, NDArray[Any]],
        transforms: Sequence[Transform],
        classes: int,
        **common: Any,
    ) -> "Batch":
        """The batch, from each sample's final marks and the arrays that `render` filled."""

    def sample_bytes(self, size: Size, transforms: Sequence[Transform]) -> int:
        """About how much `render` writes, so that buffers need not grow during a run."""
        return 3 * size[0] * size[1]
