"""A validation's figures, as text."""

from collections.abc import Mapping

from feedline.cli.tables import plain, table

MOST_DETAILS = 10  #: rows such as `ap/<class>`; if there are more, all are left out


def figures_text(figures: Mapping[str, float]) -> str:
    """A row for each figure, and a column for each source if there are several."""
    counts = (name for name, value in figures.items() if isinstance(value, int))
    prefixes = [name.removesuffix("samples") for name in counts if name.endswith("/samples")]
    overall = [name for name in figures if not name.startswith(tuple(prefixes))]
    details = [name for name in overall if "/" in name]
    shown = [name for name in overall if "/" not in name]
    shown += details if len(details) <= MOST_DETAILS else []
    rows = [[name, *(_cell(figures.get(p + name)) for p in ("", *prefixes))] for name in shown]
    heading = [["", "all", *(prefix[:-1] for prefix in prefixes)]] if prefixes else []
    text = table([*heading, *rows])
    if len(details) > MOST_DETAILS:
        text += (
            f"\n`feedline eval --json` gives {len(details):,} more, such as {plain(details[0])}."
        )
    return text


def _cell(value: float | None) -> str:
    from feedline.training.logs.progress import format_figure

    return "" if value is None else format_figure(value)
