"""What `check` found, in a form that JSON can hold."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from feedline.errors import FeedlineError


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning"]
    kind: str  #: reads well after a count, and heads the findings of its kind
    message: str = ""
    file: str | None = None
    line: int | None = None


@dataclass
class Report:
    task: str
    recognised: list[str] = field(default_factory=list)  #: as what each source was, and why
    sources: list[dict[str, Any]] = field(default_factory=list)
    stages: list[dict[str, Any]] = field(default_factory=list)
    #: What an epoch asks of storage, and under "advice" whether that is the limit.
    storage: dict[str, Any] | None = None
    findings: list[Finding] = field(default_factory=list)

    def count(self, level: str) -> int:
        return sum(finding.level == level for finding in self.findings)

    def as_dict(self) -> dict[str, Any]:
        return {"errors": self.count("error"), "warnings": self.count("warning"), **asdict(self)}

    @contextlib.contextmanager
    def catching(self, kind: str) -> Iterator[None]:
        """Make a finding of a mistake that would stop a run, and carry on after the block."""
        try:
            yield
        except FeedlineError as error:
            places = (re.fullmatch(r"(.+), line (\d+)", part) for part in str(error).split(": "))
            place = next(filter(None, places), None)
            file, line = (place[1], int(place[2])) if place else (None, None)
            if (finding := Finding("error", kind, str(error), file, line)) not in self.findings:
                self.findings.append(finding)
