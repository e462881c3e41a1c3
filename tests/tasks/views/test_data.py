import json

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import feedline as fl
from tests.sources.scene_files import WRITERS, make_scene, write_lyra, write_nerf
from tests.tasks.sequence_plans import loader_of, pictures

SCENE = make_scene(12)
CROP = {"random_resized_crop": {"scale": [0.4, 0.9]}}
ABSOLUTE = {"views": {"relative": False}}


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    return write_nerf(tmp_path_factory.mktemp("room"), SCENE)


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """Red where it is 2 away, black where it is 5 away; the depth is stored at half the size."""
    frames = np.zeros_like(SCENE.frames)
    frames[:, 12:32, 16:44, 0] = 255
    depth = np.where(frames[:, ::2, ::2, 0], 2, 5)
    root = write_lyra(tmp_path_factory.mktemp("deep"), SCENE._replace(frames=frames, depth=depth))
    save_file({"x": torch.full((2, 3), 7, dtype=torch.bfloat16)}, root / "room.safetensors")
    return {"path": root, "name": "deep", "extras": {"latents": "{key}.safetensors"}}


def project(points, c2w, intrinsics):
    seen = (points - c2w[:3, 3]) @ c2w[:3, :3]
    return seen[:, :2] / seen[:, 2:] * intrinsics[:2] + intrinsics[2:]


def test_a_batch_has_the_views_that_it_names(room):
    batch = loader_of("views", room, [ABSOLUTE]).batch(0)
    assert (batch.inputs, batch.images.shape, batch.depth) == (2, (4, 4, 3, 48, 64), None)
    assert batch.c2w.dtype == batch.intrinsics.dtype == torch.float32
    assert np.array_equal(pictures(batch.images), SCENE.frames[batch.frame_indices])
    assert np.allclose(batch.c2w, SCENE.c2w[batch.frame_indices], atol=1e-5)
    assert np.allclose(batch.intrinsics, SCENE.intrinsics[batch.frame_indices])


def test_relative_poses_start_from_the_first_input(room):
    batch = loader_of("views", room).batch(0)
    poses = SCENE.c2w[batch.frame_indices]
    assert np.allclose(batch.c2w[:, 0], np.eye(4), atol=1e-6)
    assert np.allclose(poses[:, :1] @ batch.c2w.numpy(), poses, atol=1e-5)


def test_one_scene_in_all_four_layouts_gives_the_same_batch(tmp_path):
    first, *others = (
        loader_of("views", {"path": write(tmp_path / name, SCENE), "name": "a"}, [CROP]).batch(0)
        for name, write in WRITERS.items()
    )
    for other in others:
        assert torch.equal(first.frame_indices, other.frame_indices)
        assert torch.allclose(first.c2w, other.c2w, atol=1e-4)
        assert torch.allclose(first.intrinsics, other.intrinsics, atol=1e-3)
        assert (first.images.float() - other.images).abs().mean() < 3


@pytest.mark.parametrize(
    ("transform", "size"),
    [
        ("resize", (480, 640)),
        ("resize", (240, 400)),
        ("center_crop", (320, 320)),
        ("letterbox", (400, 400)),
        ({"random_resized_crop": {"scale": [0.7, 1]}}, (300, 400)),
    ],
)
def test_the_chessboards_points_land_on_its_corners(real_data, transform, size):
    points = np.array(json.loads((real_data / "chessboard" / "corners.json").read_text()))
    batch = loader_of("views", real_data / "chessboard", [ABSOLUTE, transform], size, 2).batch(0)
    errors = []
    views = (batch.images[:, :, 0], batch.c2w, batch.intrinsics)
    for grey, c2w, intrinsics in zip(*(each.flatten(0, 1).numpy() for each in views), strict=True):
        grey = np.ascontiguousarray(grey)
        found, corners = cv2.findChessboardCorners(grey, (9, 6))
        if found:
            stop = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 30, 0.01)
            corners = cv2.cornerSubPix(grey, corners, (4, 4), (-1, -1), stop).reshape(-1, 2) + 0.5
            distances = np.linalg.norm(project(points, c2w, intrinsics)[:, None] - corners, axis=2)
            errors += distances.min(1).tolist()
    assert len(errors) >= 3 * 54
    assert np.median(errors) < 0.25


def test_rays_are_the_lines_through_the_camera_and_each_pixels_centre(room):
    batch = loader_of("views", room, [ABSOLUTE, CROP], (6, 10)).batch(0)
    with torch.autocast("cpu"):
        rays = batch.rays()
    assert (rays.shape, rays.dtype) == ((4, 4, 6, 6, 10), torch.float32)
    centres = np.stack(np.meshgrid(np.arange(10), np.arange(6)), -1).reshape(-1, 2) + 0.5
    views = (rays.flatten(3).transpose(2, 3), batch.c2w, batch.intrinsics)
    for ray, c2w, intrinsics in zip(*(each.flatten(0, 1).numpy() for each in views), strict=True):
        facts, direction = ray[:, :3], ray[:, 3:]
        points = c2w[:3, 3] + 3 * direction
        assert np.allclose(np.linalg.norm(direction, axis=1), 1, atol=1e-5)
        assert (direction @ c2w[:3, 2] > 0).all()
        assert np.allclose(project(points, c2w, intrinsics), centres, atol=1e-3)
        assert np.allclose(np.cross(points, direction), facts, atol=1e-4)


def test_depth_follows_the_pixels_unblended_and_scales_with_the_poses(deep):
    plain, halved = (
        loader_of("views", {**deep, "scene_scale": scale}, [CROP], (40, 40)).batch(0)
        for scale in (1, 0.5)
    )
    assert set(plain.depth.unique().tolist()) == {2, 5}
    assert ((plain.depth == 2) == (plain.images[:, :, :1] > 127)).float().mean() > 0.99
    assert torch.equal(halved.depth, plain.depth / 2)
    assert torch.allclose(halved.c2w[..., :3, 3], plain.c2w[..., :3, 3] / 2, atol=1e-5)


def test_sources_without_depth_or_extras_get_zeros_even_alone_in_a_batch(deep, room):
    loader = loader_of("views", [deep, room], batch_size=1)
    batches = [loader.batch(step) for step in range(2)]
    assert {batch.ids[0].startswith("deep:") for batch in batches} == {True, False}
    for batch in batches:
        has = batch.ids[0].startswith("deep:")
        assert batch.depth.any() == batch.has_extras["latents"].item() == has
        assert batch.extras["latents"].tolist() == [[[7 * has] * 3] * 2]
        assert batch.extras["latents"].dtype == torch.bfloat16


def test_extras_of_different_shapes_are_refused(tmp_path):
    for key, length in (("a", 2), ("b", 3)):
        write_nerf(tmp_path, make_scene(3), key)
        save_file({"x": torch.zeros(length)}, tmp_path / f"{key}.safetensors")
    loader = loader_of("views", {"path": tmp_path, "extras": {"x": "{key}.safetensors"}})
    with pytest.raises(fl.FeedlineError, match=r"extras.x of .* \[3\], but the first .* \[2\]"):
        loader.batch(0)


def test_each_of_several_cameras_keeps_its_own_size_lens_and_pose(tmp_path):
    scenes = [make_scene(6, 48, 64), make_scene(6, 96, 96, seed=1)]
    for number, scene in enumerate(scenes):
        write_lyra(tmp_path / str(number), scene)
    views = {"views": {"cameras": 2, "relative": False}}
    batch = loader_of("views", tmp_path, [views, "resize"], (24, 32), 1).batch(0)
    assert batch.inputs == 4
    assert sorted(batch.camera_indices[0, :4].tolist()) == [0, 0, 1, 1]
    shots = zip(batch.camera_indices[0].tolist(), batch.frame_indices[0].tolist(), strict=True)
    for at, (camera, frame) in enumerate(shots):
        scene = scenes[camera]
        height, width = scene.frames.shape[1:3]
        small = cv2.resize(scene.frames[frame], (32, 24), interpolation=cv2.INTER_AREA)
        assert np.abs(pictures(batch.images[0, at]) - small.astype(float)).mean() < 6
        assert np.allclose(batch.c2w[0, at], scene.c2w[frame], atol=1e-5)
        lens = scene.intrinsics[frame] * np.tile([32 / width, 24 / height], 2)
        assert np.allclose(batch.intrinsics[0, at], lens)


def test_validation_has_the_last_stages_settings_and_the_same_views_for_any_seed(room):
    views = {"views": {"inputs": 3, "targets": 1, "gap": 5}}
    one, other = (
        loader_of("views", room, [views, CROP], split="val", val=[room], seed=seed).batch(0)
        for seed in (0, 1)
    )
    assert (one.inputs, one.images.shape[:2]) == (3, (1, 4))
    assert one.frame_indices[0, 2] - one.frame_indices[0, 0] == 5
    assert torch.equal(one.images, other.images)


def test_val_transforms_may_choose_other_views(room):
    own = [{"views": {"inputs": 4}}]
    assert (
        loader_of("views", room, split="val", val=[room], val_transforms=own).batch(0).inputs == 4
    )


@pytest.mark.parametrize("name", ["flip", "affine", "mosaic", "mixup", "cutmix"])
def test_what_a_camera_cannot_express_is_refused_with_the_reason(room, name):
    with pytest.raises(fl.FeedlineError, match=f'"{name}" .* four intrinsics cannot express'):
        loader_of("views", room, [name])


def test_the_users_transform_may_change_pixels_and_cameras(deep, tmp_path):
    (tmp_path / "own_views.py").write_text(
        "def left_off(record, rng):\n"
        "    record.frames, record.depth = record.frames[:, :, 16:], record.depth[:, :, 16:]\n"
        "    record.intrinsics[:, 2] -= 16\n"
        "    return record\n"
    )
    plain = loader_of("views", deep, []).batch(0)
    cut = loader_of("views", deep, ["own_views:left_off"], 48, code=tmp_path).batch(0)
    assert torch.equal(cut.images, plain.images[..., 16:])
    assert torch.equal(cut.depth, plain.depth[..., 16:])
    assert torch.allclose(cut.rays(), plain.rays()[..., 16:], atol=1e-5)
