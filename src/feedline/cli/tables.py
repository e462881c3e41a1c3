"""Plain tables. Whatever a name holds, it is printed as text."""

from collections.abc import Sequence

from rich.cells import cell_len


def plain(text: object) -> str:
    """With control characters spelt out, so that a file's name cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """The first `left` columns are set flush left, and the others flush right."""
    cells = [[f"{c:,}" if isinstance(c, int) else plain(c) for c in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(at: int, cell: str) -> str:
        room = " " * (widths[at] - cell_len(cell))
        return cell + room if at < left else room + cell

    return "\n".join("  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in cells)
