"""Clips and whole videos as film strips."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from feedline.errors import BadRecordError
from feedline.media.frames import Frames
from feedline.media.image import Pixels
from feedline.report.drawing import PAPER, line_height
from feedline.tasks.common.annotating import annotate
from feedline.tasks.common.strips import ACROSS, strip_of, titled


def numbered_strip(frames: Iterable[Pixels], numbers: Sequence[int], longest: int) -> Image.Image:
    pairs = zip(frames, numbers, strict=True)
    return strip_of([[titled(frame, longest, f"frame {number}") for frame, number in pairs]])


def overview(video: Frames, longest: int) -> Image.Image | None:
    """Frames from its first to its last. None if one is bad, which no clip need have met."""
    numbers = np.linspace(0, len(video) - 1, min(ACROSS, len(video))).round().astype(int).tolist()
    try:
        return numbered_strip(video.frames(numbers), numbers, longest)
    except BadRecordError:
        return None


def predicted(
    video: Frames, prediction: Mapping[str, Any], classes: Sequence[str]
) -> Image.Image | None:
    """The overview, under the class that was predicted."""
    if (strip := overview(video, 256)) is None:
        return None
    heading = Image.new("RGB", (min(strip.width, 768), line_height(24)), PAPER)
    annotate(heading, prediction, classes)
    picture = Image.new("RGB", (strip.width, heading.height + strip.height), PAPER)
    picture.paste(heading)
    picture.paste(strip, (0, heading.height))
    return picture
