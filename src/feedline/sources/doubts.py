"""Labels that can be read, but cannot be what their makers meant."""

from collections.abc import Sequence

from feedline.errors import listing
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.tables.roles import fitting_kind
from feedline.sources.source import Layout
from feedline.sources.subset import SourceSubset

MANY_CLASSES = 0.8  #: so many for each image, or more, look like ids or numbers
FEWEST_IMAGES = 10  #: from which that can be told


def doubts(train: Sequence[SourceSubset], classes: Sequence[str]) -> list[str]:
    """For each such fault of the training data, what it looks like and what would fit."""
    found = [
        f"The boxes of {subset.name} all lie within two pixels of a corner, so they look like "
        "fractions of the image, as YOLO's are. This format has pixels: multiply them by the "
        "image's width and height."
        for subset in train
        if isinstance(subset.source, BoxLayout) and subset.source.has_fractions
    ]
    kinds = {each.source.kind if isinstance(each.source, Layout) else None for each in train}
    if kinds <= {"labels"} or (kinds == {"video_labels"} and len(classes) == 1):
        names = listing(dict.fromkeys(subset.name for subset in train))
        found += filter(None, [_of_classes(classes, sum(map(len, train)), names)])
    return found


def _of_classes(classes: Sequence[str], images: int, name: str) -> str | None:
    some = listing((f'"{each}"' for each in classes), 3)
    if len(classes) == 1:
        return (
            f"{name} has the one class {some}, so there is nothing to tell apart. If the labels "
            "are elsewhere, such as in the files' names, list them in a CSV file of `file,label`."
        )
    kind, _ = fitting_kind(list(classes))
    is_many = images >= FEWEST_IMAGES and len(classes) >= MANY_CLASSES * images
    if kind == "multilabel":
        return (
            f"The classes of {name} ({some}) look like lists of classes; `task: multilabel` fits."
        )
    if kind == "values" or (is_many and all(map(str.isdigit, classes))):
        return f"The classes of {name} ({some}) look like numbers to predict; `task: regress` fits."
    if is_many:
        return (
            f"{name} has {len(classes):,} classes ({some}) for {images:,} images, so they look "
            "like ids. Name a table's column of classes with `columns: {label: NAME}`, or give "
            "the folder that has a folder for each class."
        )
    return None
