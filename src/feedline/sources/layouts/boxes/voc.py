"""Pascal VOC: an XML file per image, with splits as lists in ImageSets/ or as folders."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import Roots, files_like, scanned, subfolders
from feedline.sources.files.split_files import split_lists
from feedline.sources.files.text import sample
from feedline.sources.indexing.index import Watch, stored_index
from feedline.sources.indexing.packed import address_of, class_order
from feedline.sources.layouts.boxes import per_image
from feedline.sources.layouts.boxes.layout import BoxLayout
from feedline.sources.layouts.boxes.packer import LABELS_WITHOUT_IMAGE, BoxPacker
from feedline.sources.layouts.boxes.voc_xml import Annotation, object_lines, read_annotation
from feedline.sources.source import Note
from feedline.storage.index import Index


class Voc(BoxLayout):
    format = "voc"
    looks_like = "images with a Pascal VOC .xml file each, beside them or in Annotations/"
    options = ("images",)

    def __init__(self, path: Path, split: str | None, images: Roots | None = None) -> None:
        root, splits = dataset_folder(path), self.splits(path)
        inner = {file.parent.parent for file in self.label_files(path)} if not splits else ()
        if parts := sorted(
            f for f in inner if root in f.parents and split_lists(f).keys() - {"train"}
        ):
            raise FeedlineError(
                f"{path} holds datasets with splits of their own ({listing(parts, 3)}); give each "
                "as a source's path."
            )
        first = per_image.numbering_split(split, splits, images)
        known = Voc(path, first, images).classes if first else []
        arguments = (root, images, split, split_lists(root).get(split or ""), known)
        self._attach(stored_index(("voc", *arguments), partial(_scan, *arguments)))

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return bool(cls.label_files(path))

    @classmethod
    def label_files(cls, path: Path) -> Sequence[Path]:
        return files_like(dataset_folder(path), ".xml", _is_voc)

    @classmethod
    def splits(cls, path: Path) -> list[str]:
        root = dataset_folder(path)
        return list(split_lists(root)) or per_image.folder_splits(root, ".xml")


def dataset_folder(path: Path) -> Path:
    """The folder itself, or the one dataset in it, as in VOCdevkit/VOC2007."""
    near = [*subfolders(path)[:32], *subfolders(path / "VOCdevkit")]
    inner = [folder for folder in near if folder / "ImageSets" in subfolders(folder)]
    return inner[0] if len(inner) == 1 and path / "ImageSets" not in near else path


def _is_voc(file: Path) -> bool:
    return bool(re.search(r"<annotation[\s>]", sample(file)))


def _scan(
    root: Path,
    images: Roots | None,
    split: str | None,
    list_file: Path | None,
    known: Sequence[str],
    watch: Watch,
) -> Index:
    def read(xml: str) -> Annotation | None:
        watch(file := os.path.join(root, xml))
        return read_annotation(file)

    lines, top = lru_cache(maxsize=1)(object_lines), images or root
    packer = BoxPacker(top, watch, lambda file, place: lines(file)[place])
    files = per_image.files_of_split(root, images, ".xml", split, list_file, packer.notes, watch)
    found = zip(files.labels, scanned("Reading labels", read, files.labels), strict=True)
    annotations = {xml: each for xml, each in found if each is not None}
    image_of = per_image.match({xml: a.filename for xml, a in annotations.items()}, files.images)
    for xml in annotations.keys() - image_of.keys():
        packer.notes.append(Note(LABELS_WITHOUT_IMAGE, os.path.join(root, xml)))
    paired = {xml: each for xml, each in annotations.items() if xml in image_of}
    names = (name for each in paired.values() for name, _, _ in each.objects)
    labels = {name: label for label, name in enumerate(class_order(names, known))}
    numbers = packer.add_images(
        [
            (address_of(top, image_of[xml]), os.path.join(root, xml), each.height, each.width)
            for xml, each in paired.items()
        ]
    )
    for number, each in zip(numbers, paired.values(), strict=True):
        for place, (name, corners, difficult) in enumerate(each.objects):
            packer.add_box(number, labels[name], corners, line=place, ignore=difficult)
    rest = per_image.unlabelled(files.own, image_of.values(), annotations)
    packer.add_images([(file := address_of(top, image), file, 0, 0) for image in rest])
    return packer.pack(list(labels), list_file or (f"{root} ({split})" if split else root))
