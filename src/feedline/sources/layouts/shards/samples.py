"""The records of one WebDataset shard: which members go together, and what each is."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import IMAGE_SUFFIXES, clean_name
from feedline.sources.indexing.captions import pack_captions
from feedline.sources.indexing.packed import class_name, packed_notes
from feedline.sources.source import Note
from feedline.storage.archives.faults import LARGEST, too_large
from feedline.storage.archives.tars import TarMember
from feedline.storage.index import Index
from feedline.storage.members import is_visible

IMAGES = {suffix[1:] for suffix in IMAGE_SUFFIXES}
_LONGEST_LABEL = 16 << 20  # bytes of a member
_SHOWN = 24  # names that are remembered for messages


class Columns(NamedTuple):
    """Extensions, or for `label` and `caption` also a key of the .json member."""

    file: str | None = None  #: None for the one image
    label: str | None = "cls"  #: None to ignore labels
    caption: str | None = None  #: None to ignore captions

    @classmethod
    def parse(cls, given: Any, captioned: bool) -> Self:
        usual = {"label": None, "caption": "txt"} if captioned else {}
        roles = ("file", "caption" if captioned else "label")
        if isinstance(given, list | tuple) and len(given) == 2:
            given = dict(zip(roles, given, strict=True))
        given = {} if given is None else given
        if not (
            isinstance(given, Mapping)
            and set(given) <= set(roles)
            and all(isinstance(name, str | None) for name in given.values())
        ):
            example = "caption: txt" if captioned else "label: cls"
            raise FeedlineError(
                f"for WebDataset, columns must look like {{file: jpg, {example}}}, not {given}."
            )
        return cls(**usual | {role: n and n.removeprefix(".") for role, n in given.items()})

    def wants(self, name: str, size: int) -> bool:
        """Whether the label or the captions may be in this member."""
        if not (wanted := self.label or self.caption) or size > _LONGEST_LABEL:
            return False
        extension = key_and_extension(name)[1].lower()
        return extension == wanted.lower() or (extension == "json" and wanted != "cls")


def key_and_extension(name: str) -> tuple[str, str]:
    """They part at the first dot of the name's last part."""
    dot = name.find(".", name.rfind("/") + 1)
    return (name, "") if dot < 0 else (name[:dot], name[dot + 1 :])


def samples(members: Iterable[TarMember]) -> Iterator[tuple[str, dict[str, TarMember]]]:
    """Each run of members with one key, by their extension in lower case."""
    current, found = "", dict[str, TarMember]()
    for member in members:
        key, extension = key_and_extension(member.name)
        if member.link or not extension or not all(map(is_visible, member.name.split("/"))):
            continue
        if found and (key != current or extension.lower() in found):
            yield current, found
            found = {}
        current, found[extension.lower()] = key, member
    if found:
        yield current, found


def index_samples(address: str, members: Iterable[TarMember], columns: Columns) -> Index:
    """`labels` and `suffixes` are numbers into the facts of those names; -1 is no label."""
    rows: dict[str, tuple[int, int, int, int]] = {}
    labels: dict[str, int] = {}
    suffixes: dict[str, int] = {}
    seen: dict[str, Mapping[str, TarMember]] = {}
    json_keys: dict[str, None] = {}
    captions: dict[str, list[str]] = {}
    notes = []
    for written, found in samples(members):
        key, where = clean_name(written), f"{address}/{written}"
        image, earlier = _image(found, columns.file, where), seen.setdefault(key, found)
        if earlier.keys().isdisjoint(found) and (image or key in rows):
            names = listing(member.name for member in (*earlier.values(), *found.values()))
            raise FeedlineError(
                f"In {address}, the members {names} do not follow each other, as those of a "
                "WebDataset record must. Pack it again with `tar --sort=name`."
            )
        if not image:
            notes.append(Note("records without an image left out", where, None, listing(found)))
            continue
        if rows.pop(key, None):  # as when the tar is unpacked
            notes.append(Note("records replaced by a later one with their key", where))
        name = _label(found, columns.label, where, json_keys)
        label = labels.setdefault(name, len(labels)) if name not in ("", "-1") else -1
        suffix = suffixes.setdefault(key_and_extension(image.name)[1], len(suffixes))
        rows[key] = (image.offset, image.size, label, suffix)
        if columns.caption:
            try:
                captions[key] = _captions(found, columns.caption, json_keys)
            except ValueError as error:
                notes.append(Note("captions that cannot be read left out", where, None, str(error)))
    keys, table = list(rows), np.array(list(rows.values()), np.int64).reshape(-1, 4)
    if len(table) and table[:, 1].max() >= LARGEST:
        raise too_large(f"{address}/{keys[table[:, 1].argmax()]}", table[:, 1].max())
    extensions = dict.fromkeys(extension for found in seen.values() for extension in found)
    return Index(
        {
            "labels": list(labels),
            "suffixes": list(suffixes),
            "extensions": list(extensions)[:_SHOWN],
            "json keys": list(json_keys)[:_SHOWN],
        },
        keys=keys,
        offsets=table[:, 0],
        sizes=table[:, 1].astype(np.uint32),
        labels=table[:, 2].astype(np.int32),
        suffixes=table[:, 3].astype(np.int16),
        notes=packed_notes(notes),
        **pack_captions(captions.get(key, ()) for key in keys) if columns.caption else {},
    )


def _image(found: Mapping[str, TarMember], extension: str | None, where: str) -> TarMember | None:
    if extension:
        return found.get(extension.lower())
    if len(images := [each for each in found if each in IMAGES]) > 1:
        raise FeedlineError(
            f"{where} has several images ({listing(images)}); name the one to use, as in "
            f"`columns: {{file: {images[0]}}}`."
        )
    return found[images[0]] if images else None


def _label(
    found: Mapping[str, TarMember], column: str | None, where: str, json_keys: dict[str, None]
) -> str:
    """Empty if it is absent or cannot be read. Adds to `json_keys` those that it meets instead."""
    try:
        if column and (member := found.get(column.lower())):
            return class_name((member.data or b"").decode("utf-8-sig"))
        data = found["json"].data if "json" in found else None
        fields = json.loads(data) if data else None
    except ValueError:
        return ""
    if not isinstance(fields, dict):
        return ""
    if (value := fields.get(column)) is None:
        json_keys.update(dict.fromkeys(fields))
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int):
        raise FeedlineError(
            f'{where}.json: "{column}" is {json.dumps(value)[:60]}, but a class must be a name or '
            "a whole number."
        )
    return class_name(value)


def _captions(found: Mapping[str, TarMember], column: str, json_keys: dict[str, None]) -> list[str]:
    """A member's lines, or a key of the .json. Without a .txt, that key is by default `caption`."""
    if member := found.get(column.lower()):
        return (member.data or b"").decode("utf-8-sig").splitlines()
    data = found["json"].data if "json" in found else None
    if not isinstance(fields := json.loads(data) if data else None, dict):
        return []
    if (value := fields.get("caption" if column == "txt" else column)) is None:
        json_keys.update(dict.fromkeys(fields))
        return []
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f"{json.dumps(value)[:60]} is not text")
    return texts
