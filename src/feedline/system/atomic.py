"""Replacing a file so that a kill or a full disk leaves the old one whole."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from feedline.errors import FeedlineError


@contextlib.contextmanager
def replacing(file: Path, *, durable: bool = True, shared: bool = False) -> Iterator[BinaryIO]:
    """A stream whose contents become `file` once they are all written.

    A `durable` file survives a power cut. A `shared` one may have several writers at once.
    """
    partial = file.with_name(f".{file.name}{f'.{uuid.uuid4().hex}' if shared else ''}.partial")
    try:
        with writing(file):
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                if durable:
                    os.fsync(stream.fileno())
            partial.replace(file)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def writing(file: Path) -> Iterator[None]:
    """Report a failure to write as a message that names the file."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        # `torch.save` covers a failed write with a RuntimeError of its own.
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        raise FeedlineError(
            f"{file} could not be written: {cause.strerror or cause}. What was saved before is "
            "whole; cure this and run the same command again."
        ) from error
