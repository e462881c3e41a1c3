"""One Pascal VOC annotation file."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from feedline.errors import FeedlineError
from feedline.sources.box_packer import Corners
from feedline.sources.packed import class_name
from feedline.sources.text import MAX_LABEL_BYTES, read_limited


class Object(NamedTuple):
    name: str
    corners: Corners  #: counted from 0; all 0 for an object without a box
    difficult: bool
    line: int


class Annotation(NamedTuple):
    filename: str = ""
    height: float = 0
    width: float = 0
    objects: tuple[Object, ...] = ()


def read_annotation(file: str) -> Annotation | None:
    """What the file says about its image, or None if it is some other XML."""
    data = read_limited(file, MAX_LABEL_BYTES)
    if not data.strip():
        return Annotation()
    root, lines = _parse(data, file)
    if root.tag != "annotation":
        return None

    def number(parent: Element, tag: str, default: str = "") -> float:
        text = _text(parent, tag) or default
        try:
            if math.isfinite(value := float(text)):
                return value
        except ValueError:
            pass
        found = parent.find(tag)
        raise FeedlineError(
            f"{file}, line {lines[parent if found is None else found]}: "
            f'<{tag}> must be a number such as 12 or 12.5, not "{text[:40]}".'
        )

    objects = []
    for element in root.findall("object"):  # children only: a <part> has a name and a box too
        if not (name := class_name(_text(element, "name"))):
            raise FeedlineError(f"{file}, line {lines[element]}: the <object> has no <name>.")
        corners: Corners = (0, 0, 0, 0)
        if (box := element.find("bndbox")) is not None:
            left, top, right, bottom = (number(box, t) for t in ("xmin", "ymin", "xmax", "ymax"))
            corners = (left - 1, top - 1, right, bottom)
        difficult = _text(element, "difficult").lower() in ("1", "1.0", "true", "yes")
        objects.append(Object(name, corners, difficult, lines[element]))
    size = root.find("size")
    height, width = (0 if size is None else number(size, t, "0") for t in ("height", "width"))
    return Annotation(_text(root, "filename"), height, width, tuple(objects))


def _text(parent: Element, tag: str) -> str:
    return parent.findtext(tag, "").strip()


def _parse(data: bytes, file: str) -> tuple[Element, dict[Element, int]]:
    """The root, and the line on which each element starts."""
    builder, parser, lines = TreeBuilder(), expat.ParserCreate(), {}

    def start(tag: str, _attributes: object) -> None:
        lines[builder.start(tag, {})] = parser.CurrentLineNumber

    def refuse(*_declaration: object) -> None:
        raise ValueError("it declares entities or attributes, which can expand without bound")

    parser.buffer_text = True
    parser.StartElementHandler = start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, ValueError, LookupError) as error:  # the last two: its encoding
        reason = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        raise FeedlineError(
            f"{file}, line {parser.CurrentLineNumber}: this cannot be read as XML ({reason}); "
            "it must be well-formed, plain XML in UTF-8."
        ) from None
    parser.StartElementHandler = None  # a cycle would leave every tree to the garbage collector
    return builder.close(), lines
