"""Patterns to film, and video files."""

from collections.abc import Sequence
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.random import Generator

from feedline.media.image import Pixels


def pattern(rng: Generator, height: int, width: int) -> Pixels:
    """Blotches of colour, large and small."""
    large, small = (
        cv2.resize(
            rng.integers(0, 128, (height // side + 2, width // side + 2, 3), np.uint8),
            (width, height),
            interpolation=cv2.INTER_CUBIC,
        )
        for side in (32, 10)
    )
    return np.asarray(cv2.add(large, small))


def save_video(frames: Sequence[Pixels], file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w") as container:
        stream = container.add_stream("mpeg4", rate=25, options={"qmin": "2", "qmax": "2"})
        stream.height, stream.width = frames[0].shape[:2]
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode(None))
