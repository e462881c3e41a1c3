"""HTML in which every string is text, unless it was made here."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from PIL import Image


class Html(str):
    """Markup that is not escaped again."""


Content = str | Iterable["Content"] | None


def tag(name: str, /, *content: Content, **attributes: object) -> Html:
    """An element. `name` may end in classes, as in "div.card"; `_` in an attribute becomes `-`."""
    name, *classes = name.split(".")
    if classes:
        attributes["class"] = " ".join(classes)
    given = "".join(f' {k.replace("_", "-")}="{escape(str(v))}"' for k, v in attributes.items())
    end = "" if name in ("img", "meta", "link") else f"</{name}>"
    return Html(f"<{name}{given}>{joined(content)}{end}")


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(escape(content, quote=False))
    return Html("".join(map(joined, content or ())))


def section(title: str, *content: Content, note: str = "") -> Html:
    """Nothing at all if there is no content."""
    body = joined(content)
    return body and tag("section", tag("h2", title), note and tag("p.note", note), body)


def panel(title: str, *content: Content, note: str = "") -> Html:
    return tag("div.panel", tag("h3", title), note and tag("p.note", note), content)


def table(head: Sequence[str], rows: Iterable[Sequence[Content]]) -> Html:
    """The first column names the row, and the others hold numbers."""
    body = (tag("tr", (tag("td", cell) for cell in row)) for row in rows)
    heading = tag("thead", tag("tr", (tag("th", name) for name in head)))
    return tag("div.scroll", tag("table.list", heading, tag("tbody", body)))


def image(picture: Image.Image, description: str) -> Html:
    data = io.BytesIO()
    picture.save(data, "JPEG", quality=85, subsampling=0)
    address = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
    return tag("img", src=address, alt=description, width=picture.width, height=picture.height)
