"""TensorBoard's event files.

Its own writer works in a thread, which hides a full disk and does not go with forking workers.
"""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from feedline.system.atomic import writing


class Events:
    """A new file, whose steps from `first_step` on replace those of the folder's earlier ones."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self._file = folder / f"events.out.tfevents.{time.time():.6f}.feedline"
        self._first_step = first_step

    def add(self, step: int, scalars: Mapping[str, float]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        events: list[dict[str, Any]] = [{"step": step, "summary": {"value": values}}]
        with writing(self._file), self._file.open("ab") as stream:
            if not stream.tell():
                start = {"step": self._first_step, "session_log": {"status": "START"}}
                events[:0] = [{"file_version": "brain.Event:2"}, start]
            for event in events:
                RecordWriter(stream).write(
                    Event(wall_time=time.time(), **event).SerializeToString()
                )
