"""What `check` found, as text."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from feedline.cli.tables import plain, table

if TYPE_CHECKING:
    from feedline.tools.check.findings import Finding, Report

MOST_FINDINGS = 20  #: of one kind
MOST_CLASSES = 30

_COUNTS = {
    "records": "records",
    "bad": "bad",
    "boxes": "boxes",
    "without_boxes": "without boxes",
    "ignored": "pixels ignored",
}
_SPREADS = ("width", "height", "box_width", "box_height", "frames")


def report_text(report: "Report") -> str:
    recognised = "\n".join(f"Recognised {plain(each)}." for each in report.recognised)
    sections = [
        *filter(None, [recognised]),
        *_sources(report.sources),
        *_classes(report.sources),
        *_stages(report.stages),
    ]
    sections += ["\n".join(report.storage["advice"])] if report.storage else []
    by_kind = defaultdict(list)
    for finding in sorted(report.findings, key=lambda finding: finding.level == "error"):
        by_kind[finding.level, finding.kind].append(finding)
    for (level, kind), findings in by_kind.items():
        lines = [f"{level.capitalize()}: {kind} ({len(findings):,})"]
        lines += [f"  {_finding(finding)}" for finding in findings[:MOST_FINDINGS]]
        if len(findings) > MOST_FINDINGS:
            lines.append(f"  and {len(findings) - MOST_FINDINGS:,} more; --json lists them all")
        sections.append("\n".join(lines))
    counts = ((report.count(level), level) for level in ("error", "warning"))
    verdict = ", ".join(f"{n:,} {level}{'' if n == 1 else 's'}" for n, level in counts)
    return "\n\n".join([*sections, f"{verdict}."])


def _finding(finding: "Finding") -> str:
    place = finding.file or ""
    place += f", line {finding.line}" if finding.line else ""
    words = [finding.message] if place in finding.message else [place, finding.message]
    return "\n  ".join(map(plain, ": ".join(filter(None, words)).split("\n  ")))


def _sources(sources: list[dict[str, Any]]) -> Iterator[str]:
    if not sources:
        return
    counts = [key for key in _COUNTS if any(key in source for source in sources)]
    rows = [
        [each["name"], each["split"], each["format"] or "own", *(each.get(k, "") for k in counts)]
        for each in sources
    ]
    yield table([["source", "split", "format", *(_COUNTS[key] for key in counts)], *rows], left=3)
    rows = [
        [key.replace("_", " "), *(_spread(source.get(key)) for source in sources)]
        for key in _SPREADS
        if any(source.get(key) for source in sources)
    ]
    yield table([["least / median / most", *_headings(sources)], *rows])


def _classes(sources: list[dict[str, Any]]) -> Iterator[str]:
    columns = [source["classes"] for source in sources if "classes" in source]
    if not columns:
        return
    names = sorted(columns[0], key=lambda name: -sum(column[name] for column in columns))
    rows = [[name, *(column[name] for column in columns)] for name in names]
    if (hidden := len(rows) - MOST_CLASSES) > 1:
        rows[MOST_CLASSES // 2 : -MOST_CLASSES // 2] = [
            [f"({hidden:,} more)", *[""] * len(columns)]
        ]
    yield table([["class", *_headings(sources)], *rows])


def _stages(stages: list[dict[str, Any]]) -> Iterator[str]:
    if not stages:
        return
    rows = [
        [s["name"], s["first_step"], s["steps"], s["epochs"], s["batch_size"], _size(s["size"])]
        for s in stages
    ]
    yield table([["stage", "first step", "steps", "epochs", "batch", "size"], *rows])
    rows = []
    for name in stages[0]["sources"]:
        uses = [stage["sources"][name] for stage in stages]
        seen = sum(use["passes"] for use in uses)
        rows.append([name, *(f"{use['share']:.1%}" for use in uses), f"{seen:,.1f} times"])
    heads = [f"share in {stage['name']}" for stage in stages]
    yield table([["source", *heads, "a record is seen"], *rows])


def _headings(sources: list[dict[str, Any]]) -> list[str]:
    several = len({source["name"] for source in sources}) > 1
    return [f"{each['name']} {each['split']}" if several else each["split"] for each in sources]


def _spread(spread: dict[str, int] | None) -> str:
    return " / ".join(map(str, spread.values())) if spread else ""


def _size(size: Any) -> str:
    return f"{size['min']} to {size['max']}" if isinstance(size, dict) else f"{size[0]} × {size[1]}"
