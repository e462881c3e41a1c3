"""A run's folder, as rank 0 writes it."""

import json
import logging
import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from feedline.errors import FeedlineError, listing
from feedline.models.file import Card, save_model
from feedline.report.run_files import BEST, LAST, METRICS, PLAN, REPORT, VALIDATION
from feedline.system.atomic import replacing, writing
from feedline.system.locks import Lock
from feedline.training.logs.events import Events

log = logging.getLogger("feedline")

CHECKPOINT_FORMAT = 1
KEPT_CHECKPOINTS = 2
MARK = ".feedline"  #: in `checkpoints/`, from the moment a run takes the folder
ZIP_FOLDER = 0x10  # the attribute that marks an entry of a zip file as a folder


class LogEnd(NamedTuple):
    """Where the logs stood at a checkpoint."""

    step: int
    metrics_bytes: int


class RunFolder:
    """Holds the folder's lock from `open` to `close`, or until the process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._checkpoints = path / "checkpoints"
        self._lock = Lock(path / ".lock")
        self._events = Events(path, 0)
        self._left: list[Path] | None = None  # the checkpoints at the last `close`

    def open(self, overwrite: bool = False) -> None:
        with writing(self.path):
            require_ours(self.path, overwrite)
            self._checkpoints.mkdir(parents=True, exist_ok=True)
            if not is_run(self.path):
                (self._checkpoints / MARK).touch()
            self._take_lock()
            if overwrite:
                self._clear()
        if self._left not in (None, checkpoint_files(self.path)):
            self._lock.release()
            raise FeedlineError(
                f"Another run has written to {self.path} meanwhile; a new trainer will resume it."
            )

    def close(self) -> None:
        self._left = checkpoint_files(self.path)
        self._lock.release()

    def latest_checkpoint(self) -> dict[str, Any] | None:
        files = checkpoint_files(self.path)
        for file in reversed(files):
            if (checkpoint := _read_checkpoint(file)) is None:
                log.warning("%s is damaged, so it is passed over.", file)
                continue
            if (version := checkpoint["format"]) != CHECKPOINT_FORMAT:
                raise FeedlineError(f"{file} has format {version}, which needs a newer feedline.")
            return checkpoint
        if files:
            raise FeedlineError(
                f"No checkpoint in {self._checkpoints} can be read; choose another folder."
            )
        return None

    def rewind(self, end: LogEnd) -> None:
        """Drop what was logged after `end`, since those steps will be run again."""
        self._events = Events(self.path, end.step)
        with writing(self.path / METRICS), (self.path / METRICS).open("ab") as stream:
            stream.truncate(min(stream.tell(), end.metrics_bytes))
        for partial in self._checkpoints.glob(".step-*.partial"):
            partial.unlink()

    def save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        with writing(self.path / METRICS), (self.path / METRICS).open("ab") as stream:
            os.fsync(stream.fileno())
            checkpoint = {"format": CHECKPOINT_FORMAT, "metrics_bytes": stream.tell(), **checkpoint}
        file = self._checkpoints / f"step-{checkpoint['step']:010d}.pt"
        with replacing(file) as stream:
            torch.save(checkpoint, stream)
        # Any later one is damaged, or the run would have been resumed from it.
        sound = [each for each in checkpoint_files(self.path) if each <= file]
        for old in sound[:-KEPT_CHECKPOINTS]:
            old.unlink()

    def save_models(self, weights: Mapping[str, torch.Tensor], card: Card, is_best: bool) -> None:
        for name in (LAST, BEST) if is_best else (LAST,):
            save_model(self.path / name, weights, card)

    def save_plan(self, text: str, step: int) -> None:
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
                f"{step:,}",
                kept,
            )
        self._write(PLAN, text)

    def save_validation(self, result: dict[str, Any]) -> None:
        self._write(VALIDATION, to_json(result))

    def log(self, line: dict[str, Any]) -> None:
        with writing(self.path / METRICS), (self.path / METRICS).open("ab") as stream:
            stream.write(to_json(line).encode() + b"\n")
        scalars = {
            f"{line['kind']}/{name}": value
            for name, value in line.items()
            if name not in ("step", "worst_step") and isinstance(value, int | float)
        }
        self._events.add(line["step"], scalars)

    def _write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as stream:
            stream.write(text.encode())

    def _take_lock(self) -> None:
        if self._lock.acquire():
            return
        if self._lock.doubtful:
            raise FeedlineError(
                f"A run on another machine has locked {self.path}, and this file system cannot "
                f"tell whether it is still going. If it is not, delete "
                f"{listing(self._lock.doubtful)} and run the same command again."
            )
        raise FeedlineError(
            f"Another run is using {self.path} and holds the lock {self._lock.file}; wait for it, "
            "or choose another folder."
        )

    def _clear(self) -> None:
        """Delete what a run wrote, and nothing else. A kill halfway leaves a run that resumes."""
        names = (LAST, BEST, METRICS, VALIDATION, REPORT, PLAN, "events.out.tfevents.*.feedline")
        earlier = (f for f in self.path.glob("plan.*.yaml") if f.name[5:-5].isdigit())
        results = [file for name in names for file in self.path.glob(name)]
        for file in (*results, *earlier, *checkpoint_files(self.path)):
            file.unlink()


def is_run(path: Path) -> bool:
    """Whether a run has taken this folder."""
    return (path / "checkpoints" / MARK).exists()


def require_ours(path: Path, overwrite: bool) -> None:
    """Without a checkpoint, only a run that died before its first may be written over unasked."""
    if is_run(path) if overwrite else checkpoint_files(path):
        return
    names = [LAST, BEST] if is_run(path) else [LAST, BEST, PLAN, METRICS, VALIDATION, REPORT]
    found = [*(path / name for name in names), *checkpoint_files(path)]
    if present := [str(file.relative_to(path)) for file in found if file.exists()]:
        lack = "is not a run's folder" if overwrite else "no checkpoint to resume from"
        raise FeedlineError(
            f"{path} has {listing(present)} but {lack}. Choose another folder, or move that away."
        )


def checkpoint_files(run: Path) -> list[Path]:
    """Oldest first."""
    return sorted(run.glob("checkpoints/step-*.pt"))


def _read_checkpoint(file: Path) -> dict[str, Any] | None:
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.testzip():  # torch writes checksums, but does not look at them
                return None
            # No checksum covers this bit, and torch leaves such an entry's tensor unfilled.
            if any(entry.external_attr & ZIP_FOLDER for entry in archive.infolist()):
                return None
        checkpoint = torch.load(file, "cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception:  # a damaged header can lead zipfile to any error, or any decompressor's
        return None
    return checkpoint if isinstance(checkpoint, dict) and "format" in checkpoint else None


def to_json(value: Any) -> str:
    """Strict JSON, in which a figure that is not finite is null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(each) for key, each in item.items()}
        if isinstance(item, list):
            return [finite(each) for each in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value))
