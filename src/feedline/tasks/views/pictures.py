"""A scene's views as a film strip, with their depth and cameras."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from feedline.media.image import Pixels
from feedline.report.drawing import WHITE, Colour, draw_tag
from feedline.tasks.common.strips import TEXT, strip_of, titled, titled_row

INPUT, TARGET = (110, 200, 255), (255, 190, 90)


def views_strip(batch: Any, at: int, most: int) -> Image.Image:
    frames = batch.images[at].movedim(1, -1).numpy()
    numbers, cameras = batch.frame_indices[at].tolist(), batch.camera_indices[at].tolist()
    colours = [INPUT if view < batch.inputs else TARGET for view in range(len(frames))]
    tiles = []
    for frame, number, camera, colour in zip(frames, numbers, cameras, colours, strict=True):
        text = f"{'input' if colour is INPUT else 'target'} {number}"
        tiles.append(
            titled(frame, most, f"{text}, camera {camera}" if any(cameras) else text, colour)
        )
    half_views = frames.shape[2] / 2 / batch.intrinsics[at, :, 0].numpy()
    rows = [[*tiles, _from_above(batch.c2w[at].numpy(), half_views, colours, tiles[0].size)]]
    if batch.depth is not None and (depth := batch.depth[at, :, 0].numpy()).any():
        shades, near, far = depth_colours(depth)
        rows.append(titled_row(shades, most, f"depth {near:.3g} to {far:.3g}"))
    return strip_of(rows)


def depth_colours(depths: NDArray[np.float32]) -> tuple[list[Pixels], float, float]:
    """[V, H, W] from yellow (near) to purple (far), black where unknown, and those two depths."""
    near, far = np.percentile(depths[depths > 0], [1, 99]).tolist()
    nearness = np.log(far / np.clip(depths, near, far)) / (np.log(far / near) or 1)
    shades = [
        cv2.applyColorMap((255 * each).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1] * known
        for each, known in zip(nearness, depths[..., None] > 0, strict=True)
    ]
    return shades, near, far


def _from_above(
    c2w: NDArray[np.float32],
    half_views: NDArray[np.float32],
    colours: Sequence[Colour],
    size: tuple[int, int],
) -> Image.Image:
    """The cameras as wedges, the first looking up. `half_views` are tangents of half the angle."""
    poses = np.linalg.pinv(c2w[0]) @ c2w
    centres, aheads = (poses[:, [0, 2], column] * (1, -1) for column in (3, 2))
    sideways = aheads[:, ::-1] * (1, -1) * half_views[:, None]
    reach = 0.25 * (np.ptp(centres, axis=0).max() or 1)
    wedges = centres[:, None] + reach * np.stack(
        [0 * aheads, aheads - sideways, aheads + sideways], 1
    )
    low, high = wedges.min((0, 1)), wedges.max((0, 1))
    fine = 3 * np.array(size)  # drawn large and reduced, for smooth lines
    scale = (fine * (0.85, 0.65) / np.maximum(high - low, 1e-9)).min()
    points = (wedges - (low + high) / 2) * scale + fine * (0.5, 0.58)
    picture = Image.new("RGB", tuple(fine.tolist()), (30, 34, 42))
    for wedge, colour in reversed(list(zip(points, colours, strict=True))):
        corners = wedge[[0, 1, 2, 0]].ravel().tolist()
        ImageDraw.Draw(picture).line(corners, colour, width=4, joint="curve")
        ImageDraw.Draw(picture).circle(corners[:2], 10, colour)
    picture = picture.reduce(3)
    draw_tag(picture, (0, 0), "from above", WHITE, TEXT)
    return picture
