"""Which validation was the best so far."""

import math
import re
from dataclasses import dataclass

from feedline.errors import FeedlineError, suggest


@dataclass
class Best:
    monitor: str | None = None
    value: float | None = None
    step: int | None = None  #: the steps that had been trained by then
    stale: int = 0  #: validations since

    def note(self, figures: dict[str, float], monitor: str, step: int) -> None:
        if monitor not in figures:
            choices = suggest(monitor, figures, "validation figures")
            raise FeedlineError(f'monitor is "{monitor}", which is not measured; {choices}')
        if monitor != self.monitor:  # a resumed run may name another
            self.monitor, self.value = monitor, None
        value = figures[monitor]
        words = set(re.split("[^a-z]+", monitor.rpartition("/")[2].lower()))
        sign = -1 if words & {"loss", "error", "mae", "mse", "rmse"} else 1
        if math.isfinite(value) and (self.value is None or sign * value > sign * self.value):
            self.value, self.step, self.stale = value, step, 0
        else:
            self.stale += 1
