"""The latest validation, class by class or record by record."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from feedline.report.charts import COLOURS, SHARES, chart, scatter
from feedline.report.markup import Content, Html, panel, section, table, tag
from feedline.report.wording import is_share, title_of, written

MATRIX_CLASSES = 16  #: beyond so many, the matrix shows those that are confused most
PAIRS = 10
ROWS = 2000  #: of a table
_BY_OVERLAP = "boxes that overlap the truth by half"


def results(details: Mapping[str, Any]) -> Html:
    """A task of the user's own may give any of these details, or none."""
    classes = details.get("classes", {})
    panels = [
        _ranking("Classes", "Class", classes),
        _ranking("Columns", "Column", details.get("columns", {})),
        _ranking("Records", "Record", details.get("records", {})),
        _confusion(details["confusion"], list(classes), details.get("counts", "samples"))
        if "confusion" in details
        else "",
        _precision_recall(details.get("curves", {}), details.get("matches", _BY_OVERLAP)),
        *(
            scatter(name, pairs, note="The model's answer (up) against the truth (across).")
            for name, pairs in details.get("pairs", {}).items()
        ),
    ]
    if not any(panels):
        return Html()
    line = details["figures"]
    note = f"After {line['step'] + 1:,} steps, on {line['samples']:,} samples."
    if line.get("skipped"):
        note += f" Bad records that were skipped: {line['skipped']:,}."
    return section("Latest validation", tag("div.pair", panels), note=note)


def weakest_first(rows: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The rows' names, by `_score`. A class without samples comes last."""
    score = _score(rows)
    return sorted(rows, key=lambda name: (rows[name].get("samples") == 0, rows[name][score] or 0))


def _score(rows: Mapping[str, Mapping[str, Any]]) -> str:
    columns = list(next(iter(rows.values())))
    return next((name for name in ("f1", "ap", "psnr") if name in columns), columns[-1])


def _ranking(title: str, noun: str, rows: Mapping[str, Mapping[str, Any]]) -> Html:
    if not rows:
        return Html()
    score = _score(rows)
    first = next(iter(rows.values()))
    columns = sorted(first, key=lambda name: (name == score, not isinstance(first[name], int)))
    ends_at_1 = is_share(score) or score == "r2"
    full = 1 if ends_at_1 else max(row[score] or 0 for row in rows.values()) or 1

    def cells(name: str) -> list[Content]:
        row = rows[name]
        return [name, *(written(c, row[c]) for c in columns), bar((row[score] or 0) / full)]

    head = [noun, *map(title_of, columns), ""]
    note = "Weakest first." if len(rows) <= ROWS else f"The weakest {ROWS:,} of {len(rows):,}."
    return panel(title, table(head, map(cells, weakest_first(rows)[:ROWS])), note=note)


def bar(share: float) -> Html:
    return tag("div.bar", tag("div", style=f"width: {min(max(share, 0), 1):.1%}"))


def _confusion(entries: Sequence[Sequence[int]], names: Sequence[str], unit: str) -> Html:
    """`unit` is what was counted. Only samples are few enough to be shown as numbers."""
    counts = {(label, guess): samples for label, guess, samples in entries}
    totals: Counter[int] = Counter()
    for (label, _), samples in counts.items():
        totals[label] += samples
    wrong = Counter({pair: n for pair, n in counts.items() if pair[0] != pair[1]}).most_common()
    note = "A row is the true class, and a column the model's answer."
    if len(names) <= MATRIX_CLASSES:
        return _matrix(range(len(names)), names, counts, totals, note, unit)
    if not wrong:
        return panel("Confusion", note="No class was taken for another.")
    # In this order, the classes of one pair are neighbours.
    shown = list(dict.fromkeys(number for pair, _ in wrong for number in pair))[:MATRIX_CLASSES]
    note += f" These {len(shown)} of {len(names):,} classes are confused most."
    pairs = [
        (f"{names[label]} → {names[guess]}", f"{n:,}", f"{n / totals[label]:.0%}")
        for (label, guess), n in wrong[:PAIRS]
    ]
    commonest = table(["True class → answer", unit.capitalize(), "Of the class"], pairs)
    return Html(
        _matrix(shown, names, counts, totals, note, unit) + panel("Commonest errors", commonest)
    )


def _matrix(
    shown: Sequence[int],
    names: Sequence[str],
    counts: Mapping[tuple[int, int], int],
    totals: Mapping[int, int],
    note: str,
    unit: str,
) -> Html:
    def heading(number: int) -> Html:
        return tag("th", tag("div", names[number], title=names[number]))

    def cell(label: int, guess: int) -> Html:
        if not (n := counts.get((label, guess))):
            return tag("td")
        shade = f"--share: {0.08 + 0.55 * n / totals[label]:.0%}"
        text = f"{n:,}" if unit == "samples" else f"{n / totals[label]:.0%}"
        return tag("td.right" if label == guess else "td", text, style=shade)

    matrix = tag(
        "table.matrix",
        tag("thead", tag("tr", tag("th"), map(heading, shown))),
        tag("tbody", (tag("tr", heading(a), (cell(a, b) for b in shown)) for a in shown)),
        style=f"--cell: {min(44, 400 // len(shown))}px",
    )
    return panel("Confusion", tag("div.scroll", matrix), note=note)


def _precision_recall(curves: Mapping[str, Sequence[float]], matches: str) -> Html:
    """Each curve is the precision at evenly spaced recalls from 0 to 1."""
    note = f"Precision by recall, for {matches}."
    if len(curves) > COLOURS:
        note += f" The mean of {len(curves):,} classes, and the weakest {COLOURS - 1}."
        weakest = sorted(curves, key=lambda name: sum(curves[name]))[: COLOURS - 1]
        mean = [fmean(column) for column in zip(*curves.values(), strict=True)]
        curves = {"all classes": mean} | {name: curves[name] for name in weakest}
    lines = {
        name: [(at / (len(curve) - 1), precision) for at, precision in enumerate(curve)]
        for name, curve in curves.items()
    }
    return chart("Precision and recall", lines, SHARES, SHARES, note=note)
