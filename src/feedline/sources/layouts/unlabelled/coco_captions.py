"""COCO's JSON of captions: one file per split that lists images and their texts."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from feedline.sources.files.finder import Finder
from feedline.sources.files.listing import Roots
from feedline.sources.files.memory import remembered
from feedline.sources.files.split_files import dataset_root, file_of_split, split_files
from feedline.sources.files.text import both_ends
from feedline.sources.indexing.captions import WithCaptions, pack_captions
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import PackedLayout, pack, record_id
from feedline.sources.layouts.boxes.coco_json import entries_of, id_key, image_files, load_lists
from feedline.sources.layouts.boxes.packer import ABSENT_IMAGE
from feedline.sources.source import Note
from feedline.storage.index import Index


class CocoCaptions(WithCaptions, PackedLayout):
    format = "coco"
    looks_like = "COCO JSON files of captions, beside the images or in annotations/"
    options = ("images",)

    def __init__(self, path: Path, split: str | None, images: Roots | None = None) -> None:
        arguments = (file_of_split(_files(path), path, split), dataset_root(path), images)
        self._attach(stored_index(("coco captions", *arguments), partial(_scan, *arguments)))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(_files(path)) if path.is_dir() else _has_captions(path)

    @classmethod
    def label_files(cls, path: Path) -> Sequence[Path]:
        return [file for files in _files(path).values() for file in files]

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        return [split for split in _files(path) if split]


@remembered
def _files(path: Path) -> dict[str | None, list[Path]]:
    return split_files(path, (".json",), _has_captions)


def _has_captions(file: Path) -> bool:
    ends = both_ends(file) if file.suffix.lower() == ".json" else ""
    return '"caption"' in ends and '"image_id"' in ends


def _scan(file: Path, root: Path, roots: Roots | None, watch: Watch) -> Index:
    watch(file)
    images, annotations = load_lists(file, ("images", "annotations"), "captions")
    names, found = image_files(images, file, root, roots, Finder(watch))
    absent = (name for name, image in zip(names, found, strict=True) if not image)
    notes = [Note(ABSENT_IMAGE, str(file), detail=name) for name in absent]
    image_of = {id_key(entry["id"]): image for entry, image in zip(images, found, strict=True)}
    captions: dict[str, list[str]] = {image: [] for image in found if image}
    with entries_of(annotations, "annotations", file) as each:
        for entry in each:
            if not isinstance(caption := entry["caption"], str):
                raise ValueError('its "caption" is not text')
            if (id_ := id_key(entry["image_id"])) not in image_of:
                kind = "captions of unknown images left out"
                notes.append(Note(kind, str(file), detail=f"image_id {id_}"))
            elif image := image_of[id_]:
                captions[image].append(caption)
    files = sorted(captions, key=partial(record_id, roots or root))
    return pack(roots or root, files, (), notes, **pack_captions(map(captions.__getitem__, files)))
