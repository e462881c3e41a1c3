"""What the start of a table says of its task, and the `columns` that a plan should have for it."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.layouts.tables.boxes import box_columns
from feedline.sources.layouts.tables.cells import OTHER_SEPARATORS, is_list
from feedline.sources.layouts.tables.image_table import ImageTable, Request
from feedline.sources.layouts.tables.keys import Columns
from feedline.sources.layouts.tables.roles import (
    DoubtError,
    Samples,
    fitting_kind,
    ones_in_rows,
    unused_roles,
)
from feedline.sources.layouts.tables.scan import label_places
from feedline.sources.layouts.tables.table import open_table
from feedline.sources.source import Kind
from feedline.storage.index import Index

Survey = dict[str, Any]  #: `fits`, a kind; and the keys of `columns`, with a `group` that is likely


def survey_files(kind: Kind, request: Request) -> Survey:
    """Of a table that names files, when read for `kind`."""

    def make(watch: Watch) -> Index:
        watch(request.file)
        table = ImageTable(open_table(request.file, start=True), request, watch)
        names, head = table.names, table.head()
        found = unused_roles(
            names, [[] if n == table.image else c for n, c in enumerate(head)], Columns()
        )
        facts = {"file": names[table.image], **found}
        if kind == "boxes":
            box = box_columns(names)
            # One bbox_x1 for each image is how datasets of classes say where the object is.
            is_crop = not box or (box.has_prefix and len(set(head[table.image])) == len(head[0]))
            return Index(facts | {"fits": "labels" if is_crop else "boxes"})
        taken = [names.index(name) for role, name in facts.items() if role != "group"]
        try:
            places = label_places(kind, table, taken)
        except DoubtError:
            return Index(facts)
        labels = about_labels(kind, [names[n] for n in places], [head[n] for n in places])
        return Index({r: name for r, name in facts.items() if name != labels.get("label")} | labels)

    return stored_index(("table survey", kind, request), make).facts


def about_labels(kind: Kind, names: Sequence[str], columns: Samples) -> Survey:
    if len(names) > 1:
        return {"fits": "multilabel" if max(ones_in_rows(columns), default=0) > 1 else "labels"}
    fits, separator = fitting_kind(columns[0])
    if kind == "multilabel" and fits != kind:
        cells = [cell for cell in columns[0] if not is_list(cell)]
        separator = next((m for m in OTHER_SEPARATORS if any(m in cell for cell in cells)), None)
    return {
        "fits": fits,
        "label": names[0],
        "separator": separator if kind == "multilabel" else None,
    }


def needed_columns(found: Mapping[str, Any], is_only_table: bool) -> dict[str, tuple[Any, str]]:
    """For `Layout.needed_options`. A split column is for a table that holds all the splits."""
    roles = ["separator", "fold", *["split"] * is_only_table]
    if not any(found.get(role) for role in [*roles, "group"]):
        return {}
    columns = {role: found[role] for role in ("file", "label", *roles) if found.get(role)}
    comment = "as seen in the table"
    if group := found.get("group"):
        comment = f"{group} looks like a group; to keep each on one side, add `group: {group}`"
    return {"columns": (columns, comment)}


def needed_roles(found: Mapping[str, Any], is_only_table: bool) -> dict[str, tuple[Any, str]]:
    """As `needed_columns`, for a table whose labels are not read."""
    return needed_columns({**found, "label": None, "separator": None}, is_only_table)
