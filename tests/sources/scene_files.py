"""One generated scene, and writers that store it in each layout."""

import io
import json
import zipfile
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from tests.media.video_files import moving_frames, write_frames, write_video


class Scene(NamedTuple):
    frames: np.ndarray  # uint8 [F, H, W, 3]
    c2w: np.ndarray  # [F, 4, 4], OpenCV axes
    intrinsics: np.ndarray  # [F, 4], the first pixel's centre at 0.5
    depth: np.ndarray | None = None  # [F, h, w]


def make_scene(count=6, height=48, width=64, seed=0):
    rng = np.random.default_rng(seed)
    c2w = np.tile(np.eye(4), (count, 1, 1))
    c2w[:, :3, :3] = Rotation.from_rotvec(rng.normal(0, 0.4, (count, 3))).as_matrix()
    c2w[:, :3, 3] = rng.normal(0, 2, (count, 3))
    intrinsics = np.array([width, width, width / 2, height / 2]) + rng.uniform(-3, 3, (count, 4))
    return Scene(moving_frames(count, height, width, seed), c2w, intrinsics)


def write_nerf(root, scene, key="room", file="transforms.json"):
    write_frames(root / key / "images", scene.frames)
    frames = [
        {
            "file_path": f"images/{at:05d}.png",
            "transform_matrix": (c2w @ np.diag([1, -1, -1, 1])).tolist(),
            **dict(zip(("fl_x", "fl_y", "cx", "cy"), lens.tolist(), strict=True)),
        }
        for at, (c2w, lens) in enumerate(zip(scene.c2w, scene.intrinsics, strict=True))
    ]
    height, width = scene.frames.shape[1:3]
    (root / key / file).write_text(json.dumps({"w": width, "h": height, "frames": frames}))
    return root


def write_colmap(root, scene, key="room", model="PINHOLE", distortion=()):
    write_frames(root / key / "images", scene.frames)
    height, width = scene.frames.shape[1:3]
    cameras, images = [], []
    for at in range(len(scene.frames)):
        id = len(scene.frames) - at  # so that the order of ids is not that of names
        w2c = np.linalg.inv(scene.c2w[at])
        x, y, z, w = Rotation.from_matrix(w2c[:3, :3]).as_quat()
        cameras.append(_line(id, model, width, height, *scene.intrinsics[at], *distortion))
        images.append(_line(id, w, x, y, z, *w2c[:3, 3], id, f"{at:05d}.png") + "\n")
    folder = root / key / "sparse" / "0"
    folder.mkdir(parents=True)
    for name, lines in (("cameras", cameras), ("images", images), ("points3D", [])):
        (folder / f"{name}.txt").write_text("".join(lines))
    return root


def write_realestate(root, scene, key="room"):
    write_frames(root / key, scene.frames, "{}1000.png")
    height, width = scene.frames.shape[1:3]
    lines = ["https://example.org/watch\n"]
    for at, (c2w, lens) in enumerate(zip(scene.c2w, scene.intrinsics, strict=True)):
        fractions = lens / (width, height, width, height)
        lines.append(_line(f"{at}1000", *fractions, 0, 0, *np.linalg.inv(c2w)[:3].flat))
    (root / f"{key}.txt").write_text("".join(lines))
    return root


def write_lyra(root, scene, key="room", numbers=None):
    """`numbers` are the frames that the poses belong to. For several cameras, write to `root/n`."""
    write_video(root / "rgb" / f"{key}.mp4", scene.frames, pix_fmt="yuv444p", options={"crf": "4"})
    numbers = np.arange(len(scene.c2w)) if numbers is None else numbers
    for part, data in (("pose", scene.c2w), ("intrinsics", scene.intrinsics)):
        (root / part).mkdir(exist_ok=True)
        np.savez(root / part / f"{key}.npz", inds=numbers, data=data.astype(np.float32))
    if scene.depth is not None:
        import OpenEXR

        (root / "depth").mkdir(exist_ok=True)
        with zipfile.ZipFile(root / "depth" / f"{key}.zip", "w") as archive:
            for at, depth in enumerate(scene.depth):
                OpenEXR.File({}, {"Z": depth.astype(np.float16)}).write(data := io.BytesIO())
                archive.writestr(f"{at:05d}.exr", data.getvalue())
    return root


WRITERS = {
    "lyra": write_lyra,
    "nerf": write_nerf,
    "colmap": write_colmap,
    "realestate10k": write_realestate,
}


def _line(*words):
    return " ".join(map(str, words)) + "\n"
