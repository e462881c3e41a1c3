"""Images with a mask file each: in sibling folders, side by side, or as Pascal VOC has them."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.class_mask import IGNORE, ClassMap, MaskFile, mask_orientation
from feedline.media.image import read_header
from feedline.sources.files.finder import spread
from feedline.sources.files.listing import (
    SPLITS,
    Roots,
    about_images,
    glance,
    has_images,
    scanned,
    split_in,
    subfolders,
)
from feedline.sources.files.split_files import bare_name, split_lists
from feedline.sources.files.text import MAX_TABLE_BYTES, read_lines
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import PackedLayout, pack, record_id
from feedline.sources.layouts.boxes import voc
from feedline.sources.layouts.boxes.packer import ABSENT_IMAGE
from feedline.sources.layouts.masks.classes import (
    Classes,
    found_classes,
    parse_classes,
    proposal,
    why_unclear,
)
from feedline.sources.layouts.masks.names import Name, find_names
from feedline.sources.layouts.masks.pairs import hints_at_masks, pairing
from feedline.sources.layouts.masks.survey import Survey, survey
from feedline.sources.layouts.videos.sequences import VIDEO_SUFFIXES
from feedline.sources.record import Record
from feedline.sources.source import Note
from feedline.storage.concurrency import concurrently
from feedline.storage.index import Index
from feedline.storage.path import StoragePath
from feedline.system.yamlfile import dump_yaml


class MaskFiles(PackedLayout):
    kind = "masks"
    format = "masks"
    looks_like = "images with a mask file each, in a sibling folder or as NAME_mask beside them"
    options = ("images", "masks", "classes")

    def __init__(
        self,
        path: Path,
        split: str | None,
        images: Roots | None = None,
        masks: Path | None = None,
        classes: Any = None,
    ) -> None:
        pairs = self._pairs(path, images, masks)
        given = None if classes is None else parse_classes(classes)
        index = pairs.index(split)
        if given and isinstance(classes, Mapping):
            _require_a_match(index, given, path)
            self.__setstate__((index, given, list(range(len(given.names)))))
            return
        found = pairs.survey(split)
        origin, names = ("`classes`", [*map(Name, given.names)]) if given else pairs.names(index)
        if reason := why_unclear(found):
            mapping, comment = proposal(found, names)
            raise FeedlineError(
                f"The masks of {path} {reason}, so the source must say which class each "
                f"stands for. Give it this ({comment}):\n"
                f"  classes: {dump_yaml(mapping, one_line=True)}"
            )
        chosen = found_classes(found, names, origin)
        own = {value for value, _ in pairs.survey(split, alone=True).pixels} - {IGNORE}
        self.__setstate__((index, chosen, [0, 1] if chosen.binary else sorted(own)))

    def __getstate__(self) -> Any:
        return self._state

    def __setstate__(self, state: Any) -> None:
        index, classes, self._in_use = self._state = state
        self._attach(index)
        self.classes = classes.names
        self._map, self._masks = ClassMap(*classes[1:]), index.strings("masks")

    def __getitem__(self, index: int) -> Record:
        mask = MaskFile(self._masks[index], self._map, int(self._index["orientations"][index]))
        return Record(self.ids[index], file=self.file(index), stored_mask=mask)

    def files(self, index: int, key: int) -> Sequence[str]:
        return self.file(index), self._masks[index]

    def labels_in_use(self) -> Iterable[int]:
        return self._in_use

    def annotations(self) -> Sequence[NDArray[Any]]:
        _, values, colours, _ = self._state[1]
        return [np.array([(len(values), 0), *sorted(values), *sorted(colours)], np.int64)]

    @classmethod
    def _pairs(cls, path: Path, images: Roots | None = None, masks: Path | None = None) -> "_Pairs":
        if images and "" not in images:
            raise FeedlineError(
                "With mask files, `images` names one folder; give each folder a source of its own."
            )
        return _Pairs(path, images[""] if images else None, masks)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return hints_at_masks(path) and _has_pairs(pairing(path))

    @classmethod
    def recognises_with(cls, path: Path, options: Mapping[str, Any]) -> bool:
        if "masks" in options and "images" in options:
            return True
        if "images" not in options:
            return cls.recognises(path)
        folder = options["images"].get("")
        return bool(folder and has_images(path) and _has_pairs(pairing(path, folder)))

    @classmethod
    def root_among(cls, levels: Sequence[Path]) -> Path:
        """Folders may be called like masks, as a wrapper segmentation/ is, and hide the pairs."""
        if not levels[1:]:
            return levels[0]
        return super().root_among([each for each in levels if cls.is_evident(each)] or levels)

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        """Frames with masks, as DAVIS has them, are videos."""
        tops = (path, path / "train")
        clips = (f for top in tops for f in subfolders(top / "JPEGImages") if not split_in(f.name))
        return (
            pairing(path).facts["plain"]
            and not any(clips)
            and not any(glance(path, VIDEO_SUFFIXES))
            and not _are_photos(pairing(path))
        )

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return cls.splits_with(path, {})

    @classmethod
    def splits_with(cls, path: Path, options: Mapping[str, Any]) -> list[str]:
        return cls._pairs(path, options.get("images"), options.get("masks")).splits

    @classmethod
    def needed_options(cls, path: Path, split: str | None) -> dict[str, tuple[Any, str]]:
        pairs = cls._pairs(path)
        split = split or ("train" if "train" in pairs.splits else None)
        if not why_unclear(found := pairs.survey(split)):
            return {}
        return {"classes": proposal(found, pairs.names(pairs.index(split))[1])}


class VocMasks(MaskFiles):
    format = "voc"
    looks_like = "Pascal VOC's JPEGImages/ and SegmentationClass/"

    @classmethod
    def _pairs(cls, path: Path, images: Roots | None = None, masks: Path | None = None) -> "_Pairs":
        root = voc.dataset_folder(path)
        images = images or {"": root / "JPEGImages"}
        return super()._pairs(root, images, masks or root / "SegmentationClass")

    @classmethod
    def recognises_with(cls, path: Path, options: Mapping[str, Any]) -> bool:
        return cls.recognises(path)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        root = voc.dataset_folder(path)
        return (root / "SegmentationClass").is_dir() and (root / "JPEGImages").is_dir()

    @classmethod
    def is_evident(cls, path: Path) -> bool:
        return True


class _Pairs:
    """A dataset's pairs of image and mask, by split. A split is a list of names, or a folder."""

    def __init__(self, root: Path, images: Path | None, masks: Path | None) -> None:
        self.root, self._folders = root, (images, masks)
        self._lists = split_lists(root, "ImageSets/Segmentation", "splits")
        found = pairing(root, images, masks)
        self._surveys: dict[str | None, Index] = {}
        self._doubt = found.facts["doubt"]
        self._files = found.strings("images"), found.strings("masks")
        self._watched = found.facts["watched"]
        named = {self._split_of(folder) for folder in found.facts["folders"]}
        # Pairs in no split's folder are for training, unless that has a folder of its own.
        self._rest = None if "train" in named else "train"
        by_folder = [] if named <= {None, "train"} and None in named else named
        self.splits = list(self._lists) or [
            s for s in SPLITS if s in {n or "train" for n in by_folder}
        ]

    def _split_of(self, folder: str) -> str | None:
        split = split_in(os.path.relpath(folder, self.root))
        return split if split in SPLITS else None

    def index(self, split: str | None) -> Index:
        identity = ("masks", self.root, *self._folders, split, self._lists.get(split or ""))
        return stored_index(identity, partial(self._scan, split))

    def survey(self, split: str | None, alone: bool = False) -> Survey:
        """Of the split, and of those for training and validation, so that all have one meaning."""
        whole = Survey()
        others = () if alone or split is None else {"train", "val"} & set(self.splits)
        for each in sorted({split, *others}, key=str):
            if each not in self._surveys:
                identity = ("survey", self.root, *self._folders, each, self._lists.get(each or ""))
                self._surveys[each] = stored_index(identity, partial(self._survey, each))
            whole.add(Survey.from_facts(self._surveys[each].facts))
        return whole

    def _survey(self, split: str | None, watch: Watch) -> Index:
        masks = [mask for image, mask in self._of_split(split, watch, []) if image and mask]
        list(scanned("Finding masks", watch, masks))
        return Index(survey(masks).facts())

    def names(self, index: Index) -> tuple[Path | None, list[Name]]:
        """From the folder of the masks, or the nearest one above it."""
        folders = StoragePath(index.strings("masks")[0]).parents
        inside = [folder for folder in folders[1:] if folder.is_relative_to(self.root)]
        return find_names(dict.fromkeys([folders[0], *inside, self.root]))

    def _of_split(
        self, split: str | None, watch: Watch, notes: list[Note]
    ) -> list[tuple[str, str]]:
        if self._doubt:
            raise FeedlineError(self._doubt)
        list(concurrently(watch, self._watched))
        pairs = list(zip(*self._files, strict=True))
        if split in self._lists:
            watch(file := self._lists[split or ""])
            return _listed(file, pairs, self.root, notes)
        if split is None:
            return pairs
        folders = [(image or mask).rpartition(os.sep)[0] for image, mask in pairs]
        splits = {folder: self._split_of(folder) or self._rest for folder in set(folders)}
        if split == "train":
            loose = (p[0] for p, f in zip(pairs, folders, strict=True) if all(p) and not splits[f])
            notes += [Note("images outside any split left out", image) for image in loose]
        return [
            pair for pair, folder in zip(pairs, folders, strict=True) if splits[folder] == split
        ]

    def _scan(self, split: str | None, watch: Watch) -> Index:
        notes: list[Note] = []
        pairs = self._of_split(split, watch, notes)
        notes += [Note("images without a mask left out", image) for image, m in pairs if not m]
        notes += [Note("masks without an image left out", mask) for i, mask in pairs if not i]
        pairs = [pair for pair in pairs if all(pair)]
        turns = scanned("Reading image sizes", lambda p: _orientation(*p, watch, notes), pairs)
        rows = [
            (record_id(self.root, image), image, mask, orientation)
            for (image, mask), orientation in zip(pairs, turns, strict=True)
            if orientation
        ]
        if not rows:
            first = next((n for n in notes if n.detail), notes[0] if notes else None)
            why = (
                f" ({first.kind}, such as {first.file} {first.detail}".rstrip() + ")"
                if first
                else ""
            )
            raise FeedlineError(
                f"{self.root} has no image with a mask{why}. A mask has its image's shape and "
                "name, with or without a suffix such as _mask. If the folders are not called "
                "like images/ and masks/, name them with the source's `images` and `masks`."
            )
        _, images, masks, orientations = zip(*sorted(rows), strict=True)
        columns: dict[str, Any] = {
            "masks": list(masks),
            "orientations": np.array(orientations, np.uint8),
        }
        return pack(self.root, images, [], notes, **columns)


def _has_pairs(found: Index) -> bool:
    pairs = zip(found.strings("images"), found.strings("masks"), strict=True)
    return bool(found.facts["doubt"]) or any(map(all, pairs))


def _are_photos(found: Index) -> bool:
    """Classes called photo and label, or face and mask, may number their files alike."""
    both = zip(found.strings("images"), found.strings("masks"), strict=True)
    pairs = [
        (StoragePath(image), StoragePath(mask)) for image, mask in islice(filter(all, both), 3)
    ]
    if any(a.parent == b.parent or about_images("/".join(a.parts[-3:-1])) for a, b in pairs):
        return False
    held = survey([str(mask) for _, mask in pairs])
    return held.lossy or len(held.pixels.keys() - held.solid) > 1000


def _listed(
    file: Path, pairs: list[tuple[str, str]], root: Path, notes: list[Note]
) -> list[tuple[str, str]]:
    """The pairs that a list names. A line may have the image's folders, and its mask after it."""
    by_name: dict[str, list[tuple[str, str]]] = {}
    for pair in pairs:
        by_name.setdefault(bare_name(pair[0] or pair[1]), []).append(pair)
    chosen = {}
    for line, text in read_lines(file, MAX_TABLE_BYTES):
        written = text if bare_name(text) in by_name else text.split()[0]
        found = by_name.get(bare_name(written), [])
        if len(found) > 1:
            folder = "/" + written.replace("\\", "/").rpartition("/")[0].lstrip("./")
            found = [
                pair for pair in found if StoragePath(pair[0]).parent.as_posix().endswith(folder)
            ]
            if len(found) != 1:
                raise FeedlineError(
                    f'{file}, line {line}: several images are called "{bare_name(written)}"; '
                    f"write its path under {root}."
                )
        if not found:
            notes.append(Note(ABSENT_IMAGE, str(file), line, text))
        chosen.update(dict.fromkeys(found))
    return list(chosen)


def _orientation(image: str, mask: str, watch: Watch, notes: list[Note]) -> int | None:
    watch(image)
    watch(mask)
    try:
        picture, own = read_header(image), read_header(mask)
    except BadRecordError:  # raised again when the record is read
        return 1
    if orientation := mask_orientation(picture, own):
        return orientation
    height, width = picture.size
    detail = f"{width} × {height}, its mask {own.size[1]} × {own.size[0]}"
    notes.append(Note("images whose mask has another shape left out", image, detail=detail))
    return None


def _require_a_match(index: Index, classes: Classes, path: Path) -> None:
    """Refuse a mapping under which every pixel is ignored. Mostly the first mask settles it."""
    table, masks, decoded = ClassMap(*classes[1:]), index.strings("masks"), False
    for mask in masks:
        with contextlib.suppress(BadRecordError):
            if (MaskFile(mask, table).read(None) != IGNORE).any():
                return
            decoded = True
    if decoded:
        mapping, _ = proposal(survey(spread(masks)), [])
        raise FeedlineError(
            f"No pixel in the masks of {path} has a value or colour that `classes` names. "
            f"They hold {dump_yaml(list(mapping.values())[:24], one_line=True)}."
        )
