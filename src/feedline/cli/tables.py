"""Plain tables. Whatever a name holds, it is printed as text."""

from collections.abc import Sequence

from rich.cells import cell_len

_FORMS = {int: ",", float: ".1%"}  # a float is a share


def plain(text: object) -> str:
    """With control characters spelt out, so that a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """The first `left` columns are set flush left, and the others flush right."""
    cells = [
        [format(c, _FORMS[type(c)]) if type(c) in _FORMS else plain(c) for c in r] for r in rows
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(at: int, cell: str) -> str:
        room = " " * (widths[at] - cell_len(cell))
        return cell + room if at < left else room + cell

    return "\n".join("  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells)
