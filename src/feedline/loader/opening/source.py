"""Opening one dataset, without a plan."""

import os
from typing import Any

from feedline.plan.tasks import recipe_of
from feedline.sources import recognition
from feedline.sources.source import Layout


def open_source(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    format: str | None = None,
    task: str | None = None,
    **options: Any,
) -> Layout[Any]:
    """Open a dataset as it lies on disk: `len(source)`, `source.classes`, `source[0]`.

    The layout is recognised from the files unless `format` names it. `task` chooses where they hold
    labels for several, as COCO's do. Without `split`, a dataset that has splits gives its training
    split, and any other is taken whole.
    """
    kind = recipe_of(task).kind if task else None
    return recognition.open_source(path, split, format=format, kind=kind, **options)
