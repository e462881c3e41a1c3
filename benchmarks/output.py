"""Arguments, tables and result files, the same for every benchmark."""

import argparse
import json
import os
import platform
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch

Benchmark = Callable[[argparse.Namespace], dict[str, Any]]


def run(
    name: str,
    benchmarks: Mapping[str, Benchmark],
    parser: argparse.ArgumentParser,
    only_by_name: Sequence[str] = (),
) -> None:
    """Run the benchmarks named on the command line, saving the results after each."""
    names = ", ".join(benchmarks)
    usual = [each for each in benchmarks if each not in only_by_name]
    default = f"all but {', '.join(only_by_name)}" if only_by_name else "all"
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{names} (default: {default})")
    parser.add_argument("--json", type=Path, default=Path(f"runs/benchmarks/{name}.json"))
    options = parser.parse_args()
    if unknown := set(options.names) - set(benchmarks):
        parser.error(f"there is no {unknown.pop()}; choose from {names}")
    options.json.parent.mkdir(parents=True, exist_ok=True)
    print(machine(), flush=True)
    results, start = {}, time.perf_counter()
    for each in options.names or usual:
        results[each] = benchmarks[each](options)
        options.json.write_text(json.dumps({"machine": machine(), "results": results}, indent=1))
    print(f"\nSaved {options.json}, after {(time.perf_counter() - start) / 60:.1f} minutes")


def machine() -> str:
    described = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in described if line.startswith("model name"))
    return (
        f"{next(models, platform.machine())}, {len(os.sched_getaffinity(0))} cores, "
        f"Python {platform.python_version()}, torch {torch.__version__}"
    )


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a Markdown table that also lines up in a terminal."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)


def compare(
    title: str,
    unit: str,
    figures: Mapping[str, list[float]],
    against: Mapping[str, str | list[str]],
) -> dict[str, Any]:
    """Print each median, its rounds' range, and its ratio to those that `against` names."""
    medians = {name: median(values) for name, values in figures.items()}
    ratios = {
        name: {
            other: medians[name] / medians[other]
            for other in ([others] if isinstance(others, str) else others)
        }
        for name, others in against.items()
    }
    rows = [
        (
            name,
            number(medians[name]),
            f"{number(min(values))} to {number(max(values))}",
            "; ".join(f"{ratio:.2f}× {other}" for other, ratio in ratios.get(name, {}).items()),
        )
        for name, values in figures.items()
    ]
    table(title, ("", unit, "range", "ratio"), rows)
    return {"title": title, "unit": unit, "rounds": figures, "ratios": ratios}


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
