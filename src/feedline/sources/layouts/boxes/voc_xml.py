"""One Pascal VOC annotation file.

Noting each element's line would double the time to read a dataset, so a file is parsed again when
a message needs a line.
"""

import math
from functools import lru_cache
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from feedline.errors import FeedlineError
from feedline.sources.files.text import MAX_LABEL_BYTES, read_limited
from feedline.sources.indexing.packed import class_name
from feedline.sources.layouts.boxes.packer import Corners, turned

#: Name, corners (from 0; all 0 without a box) and whether it is difficult. The garbage collector
#: stops tracking a plain tuple, but would go through a million named ones again and again.
Object = tuple[str, Corners, bool]

_class_name = lru_cache(maxsize=4096)(class_name)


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
    root = _parse(data, file)
    if root.tag != "annotation":
        return None

    def wrong(element: Element, problem: str) -> FeedlineError:
        return FeedlineError(f"{file}, line {_lines(data, root)[element]}: {problem}.")

    def number(parent: Element, tag: str, default: str = "") -> float:
        text = parent.findtext(tag, "").strip() or default
        try:
            if math.isfinite(value := float(text)):
                return value
        except ValueError:
            pass
        found = parent.find(tag)
        raise wrong(
            parent if found is None else found,
            f'<{tag}> must be a number such as 12 or 12.5, not "{text[:40]}"',
        )

    objects = []
    for element in root.findall("object"):  # children only: a <part> has a name and a box too
        if not (name := _class_name(element.findtext("name", ""))):
            raise wrong(element, "the <object> has no <name>")
        corners: Corners = (0, 0, 0, 0)
        if (box := element.find("bndbox")) is not None:
            left, top = number(box, "xmin") - 1, number(box, "ymin") - 1
            corners = (left, top, number(box, "xmax"), number(box, "ymax"))
            attributes = element.find("attributes")  # as CVAT writes them
            for attribute in () if attributes is None else attributes:
                if attribute.findtext("name") == "rotation":
                    corners = turned(corners, number(attribute, "value", "0"))
        elif (box := element.find("robndbox")) is not None:  # roLabelImg's, in radians
            x, y, w, h, angle = (number(box, tag) for tag in ("cx", "cy", "w", "h", "angle"))
            corners = turned((x - w / 2, y - h / 2, x + w / 2, y + h / 2), math.degrees(angle))
        difficult = element.findtext("difficult", "").strip().lower() in ("1", "1.0", "true", "yes")
        objects.append((name, corners, difficult))
    size = root.find("size")
    height, width = (0 if size is None else number(size, t, "0") for t in ("height", "width"))
    return Annotation(root.findtext("filename", "").strip(), height, width, tuple(objects))


def object_lines(file: str) -> list[int]:
    """The line on which each of the annotation's objects starts."""
    data = read_limited(file, MAX_LABEL_BYTES)
    root = _parse(data, file)
    lines = _lines(data, root)
    return [lines[element] for element in root.findall("object")]


def _parse(data: bytes, file: str) -> Element:
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.AttlistDeclHandler = _refuse
    try:
        parser.Parse(data, True)
    except (expat.ExpatError, ValueError, LookupError) as error:  # the last two: its encoding
        reason = expat.ErrorString(error.code) if isinstance(error, expat.ExpatError) else error
        raise FeedlineError(
            f"{file}, line {parser.CurrentLineNumber}: this cannot be read as XML ({reason}); "
            "it must be well-formed, plain XML in UTF-8."
        ) from None
    return builder.close()


def _refuse(*_declaration: object) -> None:
    raise ValueError("it declares entities or attributes, which can expand without bound")


def _lines(data: bytes, root: Element) -> dict[Element, int]:
    """The line on which each element starts, for the `root` that `data` gave."""
    parser, lines = expat.ParserCreate(), []
    parser.StartElementHandler = lambda *_: lines.append(parser.CurrentLineNumber)
    parser.Parse(data, True)
    return dict(zip(root.iter(), lines, strict=True))
