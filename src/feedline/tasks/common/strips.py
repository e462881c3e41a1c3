"""A sample of several frames as a film strip, with its holes, flow, depth and cameras."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from feedline.media.image import Pixels
from feedline.report.drawing import PAPER, WHITE, Colour, draw_tag, sized

ACROSS = 8  #: frames; a longer strip is wrapped
GAP, TEXT = 3, 11
HOLE, INPUT, TARGET = (255, 40, 160), (110, 200, 255), (255, 190, 90)

Row = list[Image.Image]


def clip_strip(batch: Any, at: int, most: int) -> Image.Image:
    frames, holes = batch.images[at].movedim(1, -1).numpy(), batch.masks[at, :, 0].numpy()
    numbers = batch.frame_indices[at].tolist()
    rows = [
        [
            _tile(_with_hole(frame, hole), most, f"frame {number}")
            for frame, hole, number in zip(frames, holes, numbers, strict=True)
        ]
    ]
    for way in ("forward", "backward") if batch.has_flow[at] else ():
        colours, fastest = flow_colours(getattr(batch, f"flow_{way}")[at].numpy())
        rows.append(_row(colours, most, f"{way} ≤ {fastest:.3g} px"))
    return _strip(rows)


def views_strip(batch: Any, at: int, most: int) -> Image.Image:
    frames = batch.images[at].movedim(1, -1).numpy()
    numbers, cameras = batch.frame_indices[at].tolist(), batch.camera_indices[at].tolist()
    colours = [INPUT if view < batch.inputs else TARGET for view in range(len(frames))]
    tiles = []
    for frame, number, camera, colour in zip(frames, numbers, cameras, colours, strict=True):
        text = f"{'input' if colour is INPUT else 'target'} {number}"
        tiles.append(
            _tile(frame, most, f"{text}, camera {camera}" if any(cameras) else text, colour)
        )
    half_views = frames.shape[2] / 2 / batch.intrinsics[at, :, 0].numpy()
    rows = [[*tiles, _from_above(batch.c2w[at].numpy(), half_views, colours, tiles[0].size)]]
    if batch.depth is not None and (depth := batch.depth[at, :, 0].numpy()).any():
        shades, near, far = depth_colours(depth)
        rows.append(_row(shades, most, f"depth {near:.3g} to {far:.3g}"))
    return _strip(rows)


def flow_colours(flows: NDArray[np.float32]) -> tuple[list[Pixels], float]:
    """[T, 2, H, W] with direction as hue and speed as saturation, and the top of that scale."""
    across, down = np.nan_to_num(flows, posinf=0, neginf=0).swapaxes(0, 1)
    speed = np.hypot(across, down)
    fastest = float(np.percentile(speed, 99.9))
    hue = np.degrees(np.arctan2(down, across)) % 360 / 2
    saturation = 255 * np.minimum(speed / (fastest or 1), 1)
    hsv = np.stack([hue, saturation, np.full_like(hue, 240)], -1).astype(np.uint8)
    return [np.asarray(cv2.cvtColor(each, cv2.COLOR_HSV2RGB), np.uint8) for each in hsv], fastest


def depth_colours(depths: NDArray[np.float32]) -> tuple[list[Pixels], float, float]:
    """[V, H, W] from yellow (near) to purple (far), black where unknown, and those two depths."""
    near, far = np.percentile(depths[depths > 0], [1, 99]).tolist()
    nearness = np.log(far / np.clip(depths, near, far)) / (np.log(far / near) or 1)
    shades = [
        cv2.applyColorMap((255 * each).astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1] * known
        for each, known in zip(nearness, depths[..., None] > 0, strict=True)
    ]
    return shades, near, far


def _with_hole(frame: Pixels, hole: NDArray[np.bool]) -> Pixels:
    """Tinted, and edged in white, which shows on a frame of the tint's own colour."""
    tinted = np.where(hole[..., None], frame // 2 + np.array(HOLE, np.uint8) // 2, frame)
    reach = 2 * (max(hole.shape) // 300) + 3
    grown = cv2.dilate(hole.view(np.uint8), np.ones((reach, reach), np.uint8))
    tinted[grown > hole] = WHITE
    return tinted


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


def _row(frames: Sequence[Pixels], most: int, text: str) -> Row:
    return [_tile(frame, most, "" if at else text) for at, frame in enumerate(frames)]


def _tile(frame: Pixels, most: int, text: str, colour: Colour = WHITE) -> Image.Image:
    picture = sized(frame, min(most, 176), min(most, 256))
    if text:
        draw_tag(picture, (0, 0), text, colour, TEXT)
    return picture


def _strip(rows: Sequence[Row]) -> Image.Image:
    """The rows under one another, the first being the longest."""
    count = len(rows[0])
    across = -(-count // -(-count // ACROSS))
    lines = [row[at : at + across] for at in range(0, count, across) for row in rows if row[at:]]
    width, height = (side + GAP for side in rows[0][0].size)
    strip = Image.new("RGB", (across * width - GAP, len(lines) * height - GAP), PAPER)
    for y, line in enumerate(lines):
        for x, tile in enumerate(line):
            strip.paste(tile, (x * width, y * height))
    return strip
