"""Cameras that pass by cards in front of a wall: in Lyra's layout, and in nerfstudio's."""

import json
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from feedline.media.image import Pixels
from feedline.tasks.common.demo_shapes import save
from feedline.tasks.common.demo_videos import pattern, save_video

PLAN = """\
task: views
batch_size: 4
train:
  - {path: walks, holdout: 6}                 # Lyra's layout: videos, in metres
  - path: photos                              # nerfstudio's: few frames, in centimetres
    repeat: 3
    holdout: 3
    scene_scale: 0.01
    gap: [2, 5]
stages:
  - name: main
    epochs: 12
    size: 48
    transforms:
      - views: {inputs: 2, targets: 1, gap: [6, 15]}
      - random_resized_crop: {scale: [0.5, 1]}
  - name: finish                              # larger, and uncropped
    epochs: 3
    size: [48, 64]
    transforms: [{views: {inputs: 2, targets: 2, gap: [6, 15]}}, resize]
val_every: 3
model: plane-sweep
optimizer: {name: adamw, lr: 5e-3}
schedule: {name: cosine, warmup_epochs: 1}
"""

HEIGHT, WIDTH, FOCAL = 96, 128, 110.0
LENS = np.array([[FOCAL, 0, WIDTH / 2 - 0.5], [0, FOCAL, HEIGHT / 2 - 0.5], [0, 0, 1]])


def write(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for number in range(36):
        _write_lyra(folder / "walks", f"{number:02d}", *_scene(rng, 24))
    for number in range(12):
        _write_nerfstudio(folder / "photos" / f"{number:02d}", *_scene(rng, 8))


def _scene(rng: Generator, count: int) -> tuple[list[Pixels], NDArray[np.float64]]:
    """The frames of a walk of 1.2 m, and their poses from camera to world."""
    along = np.linspace(-0.6, 0.6, count)[:, None]
    c2w = np.tile(np.eye(4), (count, 1, 1))
    c2w[:, :3, 3] = along * (rng.choice([-1, 1]), *rng.uniform(-0.3, 0.3, 2))
    c2w[:, :3, :3] = [cv2.Rodrigues(turn)[0] for turn in along * rng.uniform(-0.15, 0.15, 3)]
    cards = [(pattern(rng, 256, 256), _upright(0, 0, rng.uniform(4, 7), 12, 256))]
    for depth in np.sort(rng.uniform(1.5, 3.5, 3))[::-1]:
        x, y = depth * rng.uniform(-0.4, 0.4, 2)
        cards.append((pattern(rng, 40, 40), _upright(x, y, depth, 0.4 * depth, 40)))
    frames = [np.zeros((HEIGHT, WIDTH, 3), np.uint8) for _ in c2w]
    for pixels, pose in zip(frames, c2w, strict=True):
        for face, place in cards:
            seen = LENS @ np.linalg.inv(pose)[:3] @ place
            cv2.warpPerspective(
                face, seen, (WIDTH, HEIGHT), pixels, borderMode=cv2.BORDER_TRANSPARENT
            )
    return frames, c2w


def _upright(x: float, y: float, z: float, side: float, pixels: int) -> NDArray[np.float64]:
    """[4, 3], from the pixels of a square card to the world, where its centre is at (x, y, z)."""
    step = side / pixels
    return np.array([[step, 0, x - side / 2], [0, step, y - side / 2], [0, 0, z], [0, 0, 1]])


def _write_lyra(folder: Path, key: str, frames: list[Pixels], c2w: NDArray[np.float64]) -> None:
    save_video(frames, folder / "rgb" / f"{key}.mp4")
    intrinsics = np.tile([FOCAL, FOCAL, WIDTH / 2, HEIGHT / 2], (len(frames), 1))
    for part, data in (("pose", c2w), ("intrinsics", intrinsics)):
        (folder / part).mkdir(exist_ok=True)
        np.savez(folder / part / f"{key}.npz", inds=np.arange(len(frames)), data=data)


def _write_nerfstudio(folder: Path, frames: list[Pixels], c2w: NDArray[np.float64]) -> None:
    poses = c2w * (1, -1, -1, 1)  # OpenGL's axes
    poses[:, :3, 3] *= 100
    entries = []
    for at, (pixels, pose) in enumerate(zip(frames, poses, strict=True)):
        entries.append({"file_path": f"images/{at:03d}.jpg", "transform_matrix": pose.tolist()})
        save(pixels, folder / entries[-1]["file_path"])
    lens = {
        "w": WIDTH,
        "h": HEIGHT,
        "fl_x": FOCAL,
        "fl_y": FOCAL,
        "cx": WIDTH / 2,
        "cy": HEIGHT / 2,
    }
    (folder / "transforms.json").write_text(json.dumps(lens | {"frames": entries}), "utf-8")
