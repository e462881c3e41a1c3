"""The user's own transform."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.random import Generator

from feedline.errors import FeedlineError
from feedline.geometry.view import View
from feedline.system.seeding import seed_globals
from feedline.system.usercode import resolve


@dataclass(frozen=True)
class Custom:
    """Calls `f(record, rng, **args) -> record` on the pixels rendered so far."""

    reference: str
    folder: Path | None = None
    args: dict[str, Any] = field(default_factory=dict)

    def __call__(self, view: View, rng: Generator) -> View:
        record = view.context.to_record(view)
        seed_globals(int(rng.integers(2**63)))
        changed = resolve(self.reference, self.folder)(record, rng, **self.args)
        if not isinstance(changed, type(record)):
            raise FeedlineError(
                f'The transform "{self.reference}" must return the record, '
                f"but it returned {type(changed).__name__}."
            )
        return view.context.from_record(changed, view)
