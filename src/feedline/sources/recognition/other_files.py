"""Annotation files that the chosen layout does not read, or that no layout does."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from feedline.sources.files.listing import IMAGE_SUFFIXES, glance, split_in, stem, words
from feedline.sources.files.text import is_whole, sample
from feedline.storage.concurrency import concurrently

SEQUENCES = "MOT"  #: the format whose folders are never classes
_NUMBER = r"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?"
_GAP = r"[ \t,;]+"
_PLACE = "(b(ounding_?)?box(es)?|box2d|x_?min|polygons?|keypoints)"
# What the start of a file has in each format. The first that fits names it.
_FORMATS = {
    "CVAT's XML": r"(?s)<annotations>.*<(image|track|meta)[\s>]",
    SEQUENCES: rf"\A\s*(\[Sequence\]|\d+, ?-?\d+(, ?{_NUMBER}){{7,8}}\s)",
    "KITTI": rf"\A\s*[A-Za-z][\w-]*( +{_NUMBER}){{14,15}}\s",
    "DOTA": rf"(?m)^({_NUMBER} +){{8}}[A-Za-z][\w-]*( +\d)?\s*$",
    "Label Studio's JSON": r'"(\w+labels|from_name|annotation_id)"\s*:',
    "VGG's annotator": r"shape_attributes",
    "Create ML": r'(?s)"annotations?"\s*:\s*\[.*"coordinates"\s*:',
    "Supervisely": r'"classTitle"\s*:',
    "LabelMe": r'"shapes"\s*:\s*\[\s*\{',
    "Pascal VOC": r"<bndbox>",
    "boxes or outlines": rf'(?i)"{_PLACE}"\s*:|<{_PLACE}[\s>]|,{_PLACE}[,\r\n]',
}
_PATTERNS = {name: re.compile(pattern) for name, pattern in _FORMATS.items()}
_ROWS = re.compile(rf"(?m)^\s*(\S+{_GAP})?{_NUMBER}({_GAP}{_NUMBER}){{3}}")
_IMAGE_NAME = re.compile(r"(?i)\.(jpe?g|png|bmp|tiff?|webp)([ \t,;]+\w|\s+\d+\s+\d+ )")
_LISTED_IMAGE = re.compile(r'\{.*\.(jpe?g|png)".*\}\r?\n\{')  # JSON Lines
_LABEL = re.compile(
    r'(?m)\b(?:label|class|classTitle|category|\w+labels)"?\s*[:=][\s\[]*"([^"]+)"'
    r"|<object>\s*<name>([^<]+)|^([\w-]+) |, ?([\w -]+)(?=[,\r\n])"
)
_SUFFIXES = (".txt", ".xml", ".json", ".jsonl", ".ndjson", ".csv", ".ini", ".pts", ".mat", ".xlsx")
_MOST = 64  # files that are looked into; of each folder and suffix, two


class OtherFile(NamedTuple):
    file: Path
    format: str
    #: Whether it surely says where things are, in a fair share of the images.
    locates: bool
    #: Whether its labels are the names of the images' folders.
    agrees: bool


def _is_cut_export(file: Path, text: str) -> bool:
    is_named = not {"annotations", "instances", "coco"}.isdisjoint(words(file.stem))
    return (
        file.suffix == ".json"
        and is_named
        and is_whole(text)
        and text.strip()[-1:] not in ("}", "]")
    )


def other_files(path: Path, read: Collection[Path] = ()) -> list[OtherFile]:
    """Some of the files under `path` that look like annotations, other than those `read`."""
    images = list(glance(path, IMAGE_SUFFIXES))
    stems = {stem(image.rpartition("/")[2]) for image in images}
    folders = {name for image in images for name in image.split("/")[:-1] if not split_in(name)}
    own, groups = set(map(str, read)), dict[tuple[str, str], list[Path]]()
    for name in glance(path, _SUFFIXES):
        if str(file := path / name) not in own:
            groups.setdefault((name.rpartition("/")[0], file.suffix), []).append(file)

    def is_per_image(file: Path) -> bool:  # a.txt, a.jpg.json or gt_a.txt
        return not stems.isdisjoint((file.stem, stem(file.stem), file.stem.partition("_")[2]))

    counts = Counter(f.suffix for files in groups.values() for f in files if is_per_image(f))

    def look(file: Path) -> OtherFile | None:
        text = sample(file) + "\n"
        format = next((name for name, sign in _PATTERNS.items() if sign.search(text)), None)
        if not format and _is_cut_export(file, text):
            format = "JSON that is empty or cut short"
        if not format and (file.suffix == ".xlsx" or _LISTED_IMAGE.match(text)):
            return OtherFile(file, "a list of images and labels", False, False)
        if is_per_image(file):
            if not format and (file.suffix == ".mat" or _ROWS.search(text[:4096])):
                format = "rows of numbers"
            locates = 4 * counts[file.suffix] > len(images) or counts[file.suffix] > 100
        elif format or not _IMAGE_NAME.search(text[:4096]):
            locates = True
        else:
            locates = bool(_ROWS.search(text[:4096]))
            format = "a list of images and boxes" if locates else "a list of images and labels"
        labels = {name for found in _LABEL.findall(text[:8192]) for name in found}
        labels = {name for name in labels if not name.strip().isdecimal()}
        if not is_per_image(file) and file.stem.startswith(f"{file.parent.name}_"):
            labels.add(file.parent.name)  # n01/n01_boxes.txt
        agrees = format != SEQUENCES and not folders.isdisjoint(labels)
        return OtherFile(file, format, locates, agrees) if format else None

    tried = [f for files in groups.values() for f in files[: 2 if is_per_image(files[0]) else 8]]
    return list(filter(None, concurrently(look, tried[:_MOST])))
