"""A clip as a film strip, with its holes and flow."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from feedline.media.image import Pixels
from feedline.report.drawing import WHITE
from feedline.tasks.common.strips import strip_of, titled, titled_row

HOLE = (255, 40, 160)


def clip_strip(batch: Any, at: int, most: int) -> Image.Image:
    frames, holes = batch.images[at].movedim(1, -1).numpy(), batch.masks[at, :, 0].numpy()
    numbers = batch.frame_indices[at].tolist()
    rows = [
        [
            titled(_with_hole(frame, hole), most, f"frame {number}")
            for frame, hole, number in zip(frames, holes, numbers, strict=True)
        ]
    ]
    for way in ("forward", "backward") if batch.has_flow[at] else ():
        colours, fastest = flow_colours(getattr(batch, f"flow_{way}")[at].numpy())
        rows.append(titled_row(colours, most, f"{way} ≤ {fastest:.3g} px"))
    return strip_of(rows)


def flow_colours(flows: NDArray[np.float32]) -> tuple[list[Pixels], float]:
    """[T, 2, H, W] with direction as hue and speed as saturation, and the top of that scale."""
    across, down = np.nan_to_num(flows, posinf=0, neginf=0).swapaxes(0, 1)
    speed = np.hypot(across, down)
    fastest = float(np.percentile(speed, 99.9))
    hue = np.degrees(np.arctan2(down, across)) % 360 / 2
    saturation = 255 * np.minimum(speed / (fastest or 1), 1)
    hsv = np.stack([hue, saturation, np.full_like(hue, 240)], -1).astype(np.uint8)
    return [np.asarray(cv2.cvtColor(each, cv2.COLOR_HSV2RGB), np.uint8) for each in hsv], fastest


def _with_hole(frame: Pixels, hole: NDArray[np.bool]) -> Pixels:
    """Tinted, and edged in white, which shows on a frame of the tint's own colour."""
    tinted = np.where(hole[..., None], frame // 2 + np.array(HOLE, np.uint8) // 2, frame)
    reach = 2 * (max(hole.shape) // 300) + 3
    grown = cv2.dilate(hole.view(np.uint8), np.ones((reach, reach), np.uint8))
    tinted[grown > hole] = WHITE
    return tinted
