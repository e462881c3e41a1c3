import pickle
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from feedline.errors import BadRecordError, FeedlineError
from feedline.media.cache import PixelCache
from feedline.sources.layouts.scenes.tracks import ABSENT, NO_POSE
from feedline.sources.recognition import open_source
from feedline.system.memory import SharedBlock
from tests.media.video_files import psnr, write_frames
from tests.sources.scene_files import WRITERS, make_scene, write_colmap, write_lyra, write_nerf

SCENE = make_scene()


@pytest.mark.parametrize("layout", WRITERS)
def test_every_layout_gives_the_same_cameras(tmp_path, layout):
    source = open_source(WRITERS[layout](tmp_path, SCENE), scene_scale=0.5, gap=[2, 4])
    assert source.format == layout
    (record,) = pickle.loads(pickle.dumps(source))
    (camera,) = record.cameras
    assert (record.id, len(record), record.size, record.gap) == ("room", 6, (48, 64), (2, 4))
    assert record.frame_numbers.tolist() == list(range(6))
    halved = SCENE.c2w.copy()
    halved[:, :3, 3] /= 2
    np.testing.assert_allclose(camera.c2w, halved, atol=1e-6)
    np.testing.assert_allclose(camera.intrinsics, SCENE.intrinsics, atol=1e-4)
    assert not camera.distortion.any()
    assert not camera.has_depth
    assert psnr(record.frames([4, 1]), SCENE.frames[[4, 1]]) > 38
    assert not source.notes


@pytest.mark.parametrize("layout", WRITERS)
def test_split_folders_hold_scenes(tmp_path, layout):
    for split, key in (("train", "b"), ("train", "a"), ("test", "c")):
        WRITERS[layout](tmp_path / split, make_scene(2), key)
    assert list(open_source(tmp_path).ids) == ["train/a", "train/b"]
    assert list(open_source(tmp_path, "test").ids) == ["test/c"]


@pytest.mark.parametrize("layout", ["nerf", "lyra"])
def test_a_matrix_of_zeros_is_no_pose(tmp_path, layout):
    c2w = SCENE.c2w.copy()
    c2w[2] = 0
    source = open_source(WRITERS[layout](tmp_path, SCENE._replace(c2w=c2w)))
    assert source[0].frame_numbers.tolist() == [0, 1, 3, 4, 5]
    assert [note.kind for note in source.notes] == [NO_POSE]


def test_a_scene_called_train_is_not_a_split(tmp_path):
    for key in ("train", "truck"):
        write_colmap(tmp_path, SCENE, key)
    assert list(open_source(tmp_path).ids) == ["train", "truck"]
    assert list(open_source(tmp_path / "truck").ids) == ["truck"]


@pytest.mark.parametrize("layout", ["nerf", "colmap", "realestate10k"])
def test_intrinsics_follow_images_that_were_stored_smaller(tmp_path, layout):
    WRITERS[layout](tmp_path, SCENE)
    for at, file in enumerate(sorted(tmp_path.rglob("*.png"))):
        write_frames(file.parent, SCENE.frames[at : at + 1, ::2, ::2], file.name)
    (camera,) = open_source(tmp_path)[0].cameras
    assert camera.size == (24, 32)
    np.testing.assert_allclose(camera.intrinsics, SCENE.intrinsics / 2, atol=1e-4)


@pytest.mark.parametrize("layout", ["nerf", "colmap", "realestate10k"])
def test_absent_frames_are_left_out_and_reported(tmp_path, layout):
    sorted(WRITERS[layout](tmp_path, SCENE).rglob("*.png"))[2].unlink()
    source = open_source(tmp_path)
    assert [note.kind for note in source.notes] == [ABSENT]
    assert source[0].frame_numbers.tolist() == [0, 1, 3, 4, 5]
    assert np.array_equal(source[0].frames([2]), SCENE.frames[[3]])
    np.testing.assert_allclose(source[0].cameras[0].c2w[2], SCENE.c2w[3], atol=1e-6)


def test_lyra_frames_need_both_a_picture_and_a_pose(tmp_path):
    some = SCENE._replace(c2w=SCENE.c2w[:4], intrinsics=SCENE.intrinsics[:4])
    source = open_source(write_lyra(tmp_path, some, numbers=[4, 0, 2, 9]))
    assert [note.kind for note in source.notes] == [ABSENT, NO_POSE, NO_POSE, NO_POSE]
    assert source[0].frame_numbers.tolist() == [0, 2, 4]
    assert psnr(source[0].frames([2]), SCENE.frames[[4]]) > 38
    np.testing.assert_allclose(source[0].cameras[0].c2w, SCENE.c2w[[1, 2, 0]], atol=1e-6)


def test_lyra_has_several_cameras_and_depth(tmp_path):
    depth = np.arange(1.0, 7)[:, None, None] * np.ones((6, 12, 16))
    depth[:, 0, :4] = np.nan, np.inf, -1, 0
    scenes = [make_scene(seed=seed)._replace(depth=depth * (seed + 1)) for seed in (0, 1)]
    for number, scene in enumerate(scenes):
        write_lyra(tmp_path / str(number), scene)
    (record,) = open_source(tmp_path, scene_scale=3)
    cache = PixelCache(SharedBlock(1 << 20))
    for camera, scene in zip(record.cameras, scenes, strict=True):
        assert psnr(camera.frames([5]), scene.frames[[5]]) > 38
        np.testing.assert_allclose(camera.c2w[:, :3, 3], scene.c2w[:, :3, 3] * 3, atol=1e-5)
        expected = scene.depth[[4, 1, 4]] * 3
        expected[:, 0, :4] = 0
        read = np.stack(camera.depth([4, 1, 4], cache))
        assert read.dtype == np.float32
        assert np.array_equal(read, expected)


@pytest.mark.parametrize("part", ["rgb/room.mp4", "depth/room.zip"])
def test_a_damaged_video_or_depth_archive_is_a_bad_record(tmp_path, part):
    write_lyra(tmp_path, SCENE._replace(depth=np.ones((6, 4, 4))))
    (tmp_path / part).write_text("<html>")
    record = open_source(tmp_path)[0]
    with pytest.raises(BadRecordError, match=part):
        record.cameras[0].depth([0])


def test_pickled_poses_are_not_loaded(tmp_path):
    write_lyra(tmp_path, SCENE)
    np.savez(tmp_path / "pose" / "room.npz", inds=np.arange(6), data=SCENE.c2w.astype(object))
    with pytest.raises(FeedlineError, match=r"room\.npz must be"):
        open_source(tmp_path)


def test_binary_colmap_keeps_its_distortion_and_reports_unposed_images(tmp_path):
    import pycolmap

    write_colmap(tmp_path, SCENE, model="OPENCV", distortion=(0.1, -0.2, 0.01, 0.02))
    folder = tmp_path / "room" / "sparse" / "0"
    pycolmap.Reconstruction(str(folder)).write_binary(str(folder))
    for file in folder.glob("*.txt"):
        file.unlink()
    write_frames(tmp_path / "room" / "images", SCENE.frames[:1], "blurred.png")
    source = open_source(tmp_path)
    (camera,) = source[0].cameras
    np.testing.assert_allclose(camera.c2w, SCENE.c2w, atol=1e-6)
    assert camera.distortion[0] == pytest.approx([0.1, -0.2, 0.01, 0.02, 0, 0, 0, 0])
    assert [note.kind for note in source.notes] == [NO_POSE]


def test_other_lenses_are_refused_by_name(tmp_path):
    write_colmap(tmp_path / "a", SCENE, model="OPENCV_FISHEYE", distortion=(0, 0, 0, 0))
    with pytest.raises(FeedlineError, match="OPENCV_FISHEYE"):
        open_source(tmp_path / "a")
    write_lyra(tmp_path / "b", SCENE)
    (tmp_path / "b" / "intrinsics" / "room_camera.txt").write_text("0: PANORAMA\n")
    with pytest.raises(FeedlineError, match="PANORAMA"):
        open_source(tmp_path / "b")


@pytest.mark.parametrize(
    ("layout", "module", "extra"), [("colmap", "pycolmap", "colmap"), ("lyra", "OpenEXR", "exr")]
)
def test_a_missing_reader_names_its_extra(tmp_path, monkeypatch, layout, module, extra):
    WRITERS[layout](tmp_path, SCENE._replace(depth=np.ones((6, 4, 4))))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(FeedlineError, match=rf"feedline\[{extra}\]: pip install {module}"):
        open_source(tmp_path)


def test_extras_are_read_from_safetensors_only(tmp_path):
    write_nerf(tmp_path, SCENE)
    latents = torch.arange(6, dtype=torch.bfloat16).view(2, 3)
    safetensors.torch.save_file({"any": latents}, tmp_path / "room.safetensors")
    (record,) = open_source(tmp_path, extras={"latents": "{key}.safetensors"})
    assert torch.equal(record.extras["latents"], latents)
    with pytest.raises(FeedlineError, match="pickle"):
        open_source(tmp_path, extras={"latents": "{key}.pkl"})
    with pytest.raises(FeedlineError, match=r"room\.safetensors does not exist"):
        open_source(tmp_path, extras={"latents": "latent/{key}.safetensors"})


@pytest.mark.parametrize("options", [{"scene_scale": 0}, {"gap": [5, 2]}, {"gap": [3]}])
def test_senseless_options_are_refused(tmp_path, options):
    with pytest.raises(FeedlineError, match=next(iter(options))):
        open_source(write_nerf(tmp_path, SCENE), **options)
