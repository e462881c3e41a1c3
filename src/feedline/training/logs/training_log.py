"""What a trainer tells the outside: the log's lines, the progress display and the callback."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from feedline.plan.stage import StageKeys
from feedline.system.yamlfile import dump_yaml
from feedline.training.checkpoints.run_folder import RunFolder
from feedline.training.logs.meters import LossMeter, StepFacts, StepLoss
from feedline.training.logs.progress import Progress
from feedline.training.task import Summary

log = logging.getLogger("feedline")

LOG_EVERY = 10  #: steps; an epoch's end is logged too
Callback = Callable[[dict[str, Any]], object]


class TrainingLog:
    """Every rank adds up the losses. Only the one that `speaks` passes anything on."""

    def __init__(self, speaks: bool, folder: RunFolder | None, callback: Callback | None) -> None:
        self.last: StepFacts | None = None
        self.progress = Progress()
        self._speaks, self._folder, self._callback = speaks, folder, callback
        self._line, self._epoch = LossMeter(), LossMeter()

    def say(self, message: str, *values: object) -> None:
        if self._speaks:
            log.info(message, *values)

    def warn(self, message: str, *values: object) -> None:
        if self._speaks:
            log.warning(message, *values)

    def stage_begins(self, stage: StageKeys, before: StageKeys | None, step: int) -> None:
        shown = {"size", "transforms", "mix", "flags", "batch_size", "val_every"}
        shown |= {"freeze", "lr", "hold_lr", "crops"}
        if stage.crops:  # which hold the sizes and transforms
            shown -= {"size", "transforms"}
        now, earlier = (
            keys.model_dump(mode="json", include=shown, fallback=repr) if keys else {}
            for keys in (stage, before)
        )
        changes = [
            f"{key}: {dump_yaml(value, one_line=True)}"
            for key, value in now.items()
            if (value != earlier[key] if before else value)
        ]
        self.say("%s", f"Stage {stage.name} begins at step {step:,}. {'; '.join(changes)}".strip())

    def step_done(self, loss: StepLoss) -> None:
        self.last = loss.facts
        self._line.add(loss)
        self._epoch.add(loss)
        if self._speaks:
            self.progress.step_done(loss)
        if (loss.facts.step + 1) % LOG_EVERY == 0:
            self._end_line()

    def epoch_done(self) -> dict[str, float]:
        """The epoch's training figures."""
        self._end_line()
        figures, self._epoch = self._epoch.figures(), LossMeter()
        if self._speaks and self.last and figures["samples"]:
            self.progress.epoch_done(self.last, figures)
        return figures

    def validated(self, summary: Summary, is_best: bool) -> None:
        line = self._emit("val", summary.figures)
        if self._speaks:
            self.progress.validated(summary.figures, is_best)
        if self._folder:
            self._folder.save_validation({"figures": line, **summary.details})

    def state(self) -> dict[str, Any]:
        return {
            "line": asdict(self._line),
            "epoch": asdict(self._epoch),
            "last": self.last and list(self.last),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._line, self._epoch = LossMeter(**state["line"]), LossMeter(**state["epoch"])
        self.last = state["last"] and StepFacts(*state["last"])

    def _end_line(self) -> None:
        meter, self._line = self._line, LossMeter()
        if meter.terms and self.last:
            worst = {"worst_loss": meter.worst_loss, "worst_step": meter.worst_step}
            self._emit("train", {**meter.figures(), "lr": self.last.lr, **worst})

    def _emit(self, kind: str, figures: dict[str, float]) -> dict[str, Any]:
        assert self.last is not None
        line = {
            "kind": kind,
            "step": self.last.step,
            "epoch": self.last.epoch,
            "stage": self.last.stage,
        }
        line |= figures
        if self._folder:
            self._folder.log(line)
        if self._speaks and self._callback:
            self._callback(dict(line))
        return line
