"""Finding each image's mask file by its name and its folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from feedline.errors import FeedlineError, listing
from feedline.sources.files.listing import (
    IMAGE_FOLDERS,
    IMAGE_SUFFIXES,
    SPLITS,
    clean_name,
    glance,
    split_in,
    split_name,
    stem,
    walk,
)
from feedline.sources.files.memory import remembered
from feedline.sources.indexing.index import Watch, stored_index
from feedline.storage.index import Index

_MASK = r"masks?|labels?|annotations?|annots?|anns?|gt[-_ ]?(fine|coarse)|gts?|ground[-_ ]?truths?"
_MASK += r"|segs?|segmentation(s|[-_ ]?class)?|trimaps?|targets?"
_IMAGE = "|".join(
    [*IMAGE_FOLDERS, r"left[-_ ]?img8bit|jpeg[-_ ]images|inputs?|rgb|photos?|frames?"]
)
_MASK_WORD = re.compile(rf"(?<![a-z])({_MASK})(?![a-z])|((?<=train)|(?<=test)|(?<=val))annot")
_IMAGE_WORD = re.compile(rf"(?<![a-z])({_IMAGE})(?![a-z])")
_MASK_NAME = re.compile(rf"[-_. \d]({_MASK})([-_. ][a-z_]+|[-_. ]?\d)?$|^({_MASK})[-_. ]?\d+$")
_PREFIX = re.compile(rf"^({_MASK}|{_IMAGE})[-_. ]?(?=\d)", re.IGNORECASE)


class File(NamedTuple):
    path: str
    folder: str  #: under the folder that was searched
    stem: str


@remembered
def pairing(root: Path, images: Path | None = None, masks: Path | None = None) -> Index:
    """Absolute `images` and their `masks`; either is empty where the other has no partner.

    The fact `doubt` says why there is no pairing, and `plain` that nothing else could be meant.
    `folders` are those of the paired images, and `watched` all that were listed.
    """
    return stored_index(("pairs", root, images, masks), partial(_scan, root, images, masks))


def hints_at_masks(root: Path) -> bool:
    """Whether a fair share of some files from the first levels are named like masks."""
    parts = (file.rpartition("/") for file in glance(root, IMAGE_SUFFIXES))
    named = [_is_mask(File("", folder, stem(name))) for folder, _, name in parts]
    return 10 * sum(named) > len(named)


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


@lru_cache(maxsize=256)
def _about_masks(folder: str) -> bool:
    """The deepest name that speaks of images or masks decides: segmentation/images has images."""
    for name in reversed(_spaced(folder).split("/")):
        if (is_mask := bool(_MASK_WORD.search(name))) or _IMAGE_WORD.search(name):
            return is_mask
    return False


def _is_mask(file: File) -> bool:
    return _about_masks(file.folder) or bool(_MASK_NAME.search(_spaced(file.stem)))


@lru_cache(maxsize=256)
def _without_roles(folder: str) -> Hashable:
    """What train_images/ and masks/train/ have in common."""
    rest = _IMAGE_WORD.sub(" ", _MASK_WORD.sub(" ", _spaced(clean_name(folder))))
    return tuple(split_name(word) for word in re.findall(r"[^\W_]+", rest) if word != "dir")


def _files(top: Path, watch: Watch) -> list[File]:
    """A last part such as `*_color.png` chooses among the files."""
    top, pattern = (top.parent, top.name) if "*" in top.name else (top, None)
    watch(top)
    if not top.is_dir():
        raise FeedlineError(f"{top} is not a folder; `images` and `masks` each name one.")
    parts = ((file, *file.rpartition("/")) for file in sorted(walk(top, IMAGE_SUFFIXES, watch)))
    return [
        File(os.path.join(top, file), folder, clean_name(stem(name)))
        for file, folder, _, name in parts
        if pattern is None or fnmatchcase(name, pattern)
    ]


def _sort_out(
    root: Path, images: Path | None, masks: Path | None, watch: Watch
) -> tuple[list[File], list[File], bool]:
    """The images, the masks, and whether their names or the user told them apart."""
    files = _files(images or root, watch)
    others = files if (masks or root) == (images or root) else _files(masks or root, watch)
    if masks and others is not files:
        inner = {f.path for f in files} if images and images.is_relative_to(masks) else set()
        chosen = [file for file in others if file.path not in inner]
    else:
        chosen = [file for file in others if _is_mask(file)]
    if named := bool(chosen):
        # Where every file is in a folder such as seg_data/, only the files' own names can tell.
        if others is files and len(chosen) == len(files):
            chosen = [file for file in files if _is_mask(file._replace(folder=""))]
    else:  # a.jpg and a.png
        chosen = [file for file in others if _is_png(file)]
    taken = {file.path for file in chosen}
    rest = [f for f in files if f.path not in taken and (images or not masks or not _is_mask(f))]
    return rest, chosen, named


def _cuts(name: str) -> Iterator[tuple[str, str]]:
    """The ways to read a stem as a name and a suffix that has a letter in it."""
    name = _PREFIX.sub("", name)
    yield name, ""
    for found in list(re.finditer(r"[-_. ]|(?<=\d)(?=[a-zA-Z])", name))[-4:]:
        if found.start() and re.search("[a-zA-Z]", name[found.start() :]):
            yield name[: found.start()], name[found.start() :]


def _match(
    images: list[File], masks: list[File], place: Callable[[str], Hashable]
) -> dict[File, File]:
    """By the suffixes of images and of masks that pair the most files. Raises if in doubt."""
    named = defaultdict(list)
    for image in images:
        for name, suffix in _cuts(image.stem):
            named[place(image.folder), name].append((suffix, image))
    ways = defaultdict(list)
    for mask in masks:
        for name, suffix in _cuts(mask.stem):
            # Many images with one name, such as img_a and img_b, are not told by a suffix.
            for image_suffix, image in named.get((place(mask.folder), name), [])[:8]:
                if not image_suffix or image_suffix != suffix:
                    ways[image_suffix, suffix].append((image, mask))
    counts = {way: len(pairs) for way, pairs in ways.items() if not way[0] or _is_role(way[1])}
    if not counts:
        return {}
    most = max(counts.values())
    best = [way for way, count in counts.items() if count == most]
    best = [way for way in best if way[1].endswith("labelIds")] or best
    if len({tuple(ways[way]) for way in best}) > 1:
        suffixes = sorted({suffix for _, suffix in best})
        key, suffixes = ("masks", suffixes) if suffixes[1:] else ("images", [s for s, _ in best])
        raise FeedlineError(
            f"its {key} come in several kinds, ending in {listing(map(repr, suffixes))}. "
            f"Choose one with a pattern, as in `{key}: FOLDER/*{suffixes[-1]}.*`."
        )
    pairs = ways[best[0]]
    for side, key in ((0, "masks"), (1, "images")):
        file, count = Counter(pair[side] for pair in pairs).most_common(1)[0]
        if count > 1:
            rivals = listing(pair[1 - side].path for pair in pairs if pair[side] == file)
            raise FeedlineError(
                f"{file.path} fits several {key} ({rivals}). Name the right folder with `{key}`."
            )
    return dict(pairs)


def _is_role(suffix: str) -> bool:
    """Without such a word, cat_left and cat_right would be a pair."""
    return bool(_MASK_WORD.search(_spaced(suffix)) or re.search("manual|1st", suffix))


def _is_plain(pairs: dict[File, File], images: list[File], named: bool) -> bool:
    """face/ and face_mask/ may be two classes of photos, but images/ and masks/ are not."""
    folders = {image.folder for image in pairs}
    if named and all(
        not f or _IMAGE_WORD.search(_spaced(f)) or split_name(f.rpartition("/")[2]) in SPLITS
        for f in folders
    ):
        return True
    return 2 * len(pairs) > sum(image.folder in folders for image in images) and all(
        (named and image.folder == mask.folder)
        or (_is_mask(mask) and _is_png(mask) and not _is_png(image))
        for image, mask in pairs.items()
    )


def _is_png(file: File) -> bool:
    return file.path.lower().endswith(".png")


def _scan(root: Path, image_top: Path | None, mask_top: Path | None, watch: Watch) -> Index:
    images, masks, plain = _sort_out(root, image_top, mask_top, watch)
    try:
        if not (pairs := _match(images, masks, _without_roles)):
            pairs, plain = _match(images, masks, split_in), False
        rivals = [
            f
            for f in images
            if f not in pairs and _is_role(f"{f.stem} {f.folder.rpartition('/')[2]}")
        ]
        if pairs and not mask_top and len(_match(list(pairs), rivals, split_in)) == len(pairs):
            folders = (os.path.dirname(f.path) for f in (*pairs.values(), *rivals))  # noqa: PTH120
            raise FeedlineError(
                f"its masks come in several kinds, in {listing(dict.fromkeys(folders), 4)}. Name "
                "the right folder with `masks`."
            )
    except FeedlineError as error:
        facts = {"doubt": f"{root}: {error}", "plain": False, "folders": [], "watched": []}
        return Index(facts, images=[], masks=[])
    spare = sorted(set(masks) - set(pairs.values()))
    return Index(
        {
            "doubt": None,
            "plain": 8 * len(pairs) > len(masks) and _is_plain(pairs, images, plain),
            "folders": sorted({image.path.rpartition(os.sep)[0] for image in pairs}),
            "watched": list(watch.stamps),
        },
        images=[image.path for image in images] + [""] * len(spare),
        masks=[pairs[f].path if f in pairs else "" for f in images] + [f.path for f in spare],
    )
