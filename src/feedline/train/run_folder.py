"""A run's folder, as rank 0 writes it."""

import json
import logging
import math
import os
import pickle
import weakref
from pathlib import Path
from typing import Any

import filelock
import torch

from feedline.errors import FeedlineError, listing
from feedline.report.run_files import BEST, LAST, METRICS, PLAN, REPORT, VALIDATION
from feedline.system.atomic import replacing, writing

log = logging.getLogger("feedline")

CHECKPOINT_FORMAT = 1
KEPT_CHECKPOINTS = 2


class RunFolder:
    """Holds the folder's lock from `open` to `close`, or until the process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._checkpoints = path / "checkpoints"
        self._lock = filelock.FileLock(path / ".lock", blocking=False, thread_local=False)
        self._events: Any = None
        self._first_step = 0

    def open(self) -> None:
        if self._lock.is_locked:
            return
        with writing(self.path):
            self._require_ours()
            self._checkpoints.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise FeedlineError(
                f"Another run is using {self.path}; wait for it, or choose another folder."
            ) from None
        weakref.finalize(self, self._lock.release)

    def close(self) -> None:
        if self._events:
            self._events.close()
            self._events = None
        self._lock.release()

    def latest_checkpoint(self) -> dict[str, Any] | None:
        files = self._checkpoint_files()
        for file in reversed(files):
            try:
                checkpoint = torch.load(file, "cpu", weights_only=True)
                version = checkpoint["format"]
            except (RuntimeError, OSError, EOFError, KeyError, IndexError, pickle.UnpicklingError):
                log.warning("%s is damaged, so it is passed over.", file)
                continue
            if version != CHECKPOINT_FORMAT:
                raise FeedlineError(f"{file} has format {version}, which needs a newer feedline.")
            return checkpoint
        if files:
            raise FeedlineError(f"No checkpoint in {self._checkpoints} can be read.")
        return None

    def rewind(self, checkpoint: dict[str, Any] | None) -> None:
        """Drop what was logged after `checkpoint`, since those steps will be run again."""
        self._first_step = checkpoint["step"] if checkpoint else 0
        with writing(self.path / METRICS), (self.path / METRICS).open("ab") as stream:
            stream.truncate(min(stream.tell(), checkpoint["metrics_bytes"] if checkpoint else 0))
        for partial in self._checkpoints.glob(".*.partial"):
            partial.unlink()

    def save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        with writing(self.path / METRICS), (self.path / METRICS).open("ab") as stream:
            os.fsync(stream.fileno())
            checkpoint = {"format": CHECKPOINT_FORMAT, "metrics_bytes": stream.tell(), **checkpoint}
        file = self._checkpoints / f"step-{checkpoint['step']:010d}.pt"
        with replacing(file) as stream:
            torch.save(checkpoint, stream)
        for old in [each for each in self._checkpoint_files() if each <= file][:-KEPT_CHECKPOINTS]:
            old.unlink()

    def save_plan(self, text: str) -> None:
        """A plan that is being replaced is kept beside the new one."""
        file = self.path / PLAN
        before = file.read_text("utf-8") if file.exists() else None
        if before == text:
            return
        if before is not None:
            names = (f"plan.{number}.yaml" for number in range(1, 10**6))
            kept = next(name for name in names if not (self.path / name).exists())
            self._write(kept, before)
            log.info(
                "The plan has changed. From step %s on, the run and its schedule follow the new "
                "one; the earlier one is kept as %s.",
                f"{self._first_step:,}",
                kept,
            )
        self._write(PLAN, text)

    def save_validation(self, result: dict[str, Any]) -> None:
        self._write(VALIDATION, to_json(result))

    def log(self, line: dict[str, Any]) -> None:
        with writing(self.path / METRICS), (self.path / METRICS).open("ab") as stream:
            stream.write(to_json(line).encode() + b"\n")
        if self._events is None:
            from torch.utils.tensorboard import SummaryWriter

            self._events = SummaryWriter(self.path, purge_step=self._first_step, flush_secs=20)
        for name, value in line.items():
            if name not in ("step", "worst_step") and isinstance(value, int | float):
                self._events.add_scalar(f"{line['kind']}/{name}", value, line["step"])

    def _write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as stream:
            stream.write(text.encode())

    def _checkpoint_files(self) -> list[Path]:
        return sorted(self._checkpoints.glob("step-*.pt"))

    def _require_ours(self) -> None:
        """Without a checkpoint, only a run that died before its first may be written over."""
        if self._checkpoint_files():
            return
        begun = (self.path / ".lock").exists() or self._checkpoints.is_dir()
        names = [LAST, BEST] if begun else [LAST, BEST, PLAN, METRICS, VALIDATION, REPORT]
        if present := [name for name in names if (self.path / name).exists()]:
            raise FeedlineError(
                f"{self.path} has {listing(present)} but no checkpoint to resume from. Choose "
                "another folder, or move that away."
            )


def to_json(value: Any) -> str:
    """Strict JSON, in which a figure that is not finite is null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list):
            return [finite(each) for each in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value))
