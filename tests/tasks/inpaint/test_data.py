from collections import defaultdict

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import feedline as fl
from tests.media.video_files import moving_frames, psnr, write_frames, write_video
from tests.tasks.sequence_plans import loader_of, pictures, write_flow, write_videos

TURN = {"affine": {"degrees": [25, 35], "scale": [0.8, 1.1], "shear": 8}}
CROP = {"random_resized_crop": {"scale": [0.3, 0.8], "ratio": [0.5, 2]}}
GEOMETRIES = {
    "flip": ([{"flip": {"p": 1}}], (48, 64)),
    "crop": ([CROP], (40, 56)),
    "stretch": (["resize"], (72, 48)),
    "rotation": ([TURN], (48, 64)),
    "all": ([CROP, TURN, {"flip": {"p": 1}}, TURN], (64, 64)),
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return write_videos(tmp_path_factory.mktemp("videos"), 12, 7, 3, 1)


@pytest.fixture(scope="module")
def swirl(tmp_path_factory):
    """A picture that turns and drifts, so that its flow differs from pixel to pixel."""
    root = tmp_path_factory.mktemp("swirl")
    picture = moving_frames(1, 48, 64)[0]
    step = np.vstack([cv2.getRotationMatrix2D((20, 20), 2, 1), [0, 0, 1]])
    step[:2, 2] += (1.5, -1)
    frames = [
        cv2.warpAffine(
            picture, np.linalg.matrix_power(step, at)[:2], (64, 48), borderMode=cv2.BORDER_REFLECT
        )
        for at in range(6)
    ]
    write_frames(root / "videos" / "a", frames)
    y, x = np.mgrid[:24, :32] * 2 + 0.5  # the flow is stored at half the size
    points = np.stack([x, y, np.ones_like(x)], -1)
    fields = [[(points @ m.T - points)[..., :2] / 2] * 5 for m in (step, np.linalg.inv(step))]
    return {"path": root / "videos", "flow": write_flow(root / "flow", "a", *fields)}


def test_a_batch_has_the_frames_that_it_names(videos):
    batch = loader_of("inpaint", videos, [{"clip": {"frames": 4, "stride": 2}}]).batch(0)
    source = {record.id: record for record in fl.open_source(videos, format="videos")}
    assert (batch.images.shape, batch.images.dtype) == ((4, 4, 3, 48, 64), torch.uint8)
    assert (batch.masks.shape, batch.masks.dtype) == ((4, 4, 1, 48, 64), torch.bool)
    assert not batch.masks.any()
    assert batch.flow_forward is None
    for name, indices, images in zip(batch.ids, batch.frame_indices, batch.images, strict=True):
        record = source[name.partition(":")[2]]
        assert np.array_equal(pictures(images), record.frames(indices.tolist()))


def test_the_defaults_are_five_frames_of_240_by_432_with_holes(videos):
    batch = loader_of("inpaint", videos, size=None, batch_size=1).batch(0)
    assert batch.images.shape == (1, 5, 3, 240, 432)
    assert batch.masks.flatten(2).any(2).all()


def test_clip_may_stand_anywhere_in_the_list_or_be_left_out(videos):
    lists = (["clip", "flip"], ["flip", "clip"], ["flip"])
    first, *others = (loader_of("inpaint", videos, each).batch(0).images for each in lists)
    assert all(torch.equal(first, other) for other in others)
    with pytest.raises(fl.FeedlineError, match="`clip` only once"):
        loader_of("inpaint", videos, ["clip", "clip"])


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize(("direction", "shift"), [("flow_forward", 1), ("flow_backward", -1)])
def test_warping_the_neighbour_by_the_flow_gives_the_frame(swirl, geometry, direction, shift):
    transforms, size = GEOMETRIES[geometry]
    batch = loader_of("inpaint", swirl, [{"clip": {"frames": 3}}, *transforms], size).batch(0)
    flows = pictures(getattr(batch, direction))
    for frames, flow in zip(pictures(batch.images), flows[:, 1], strict=True):
        grid = np.stack(np.meshgrid(*map(np.arange, size[::-1])), -1).astype(np.float32)
        warped = cv2.remap(frames[1 + shift], grid + flow, None, cv2.INTER_LINEAR)
        shown = np.pad((frames[1] != 114).any(-1), 1).astype(np.uint8)
        inner = cv2.erode(shown, np.ones((17, 17)))[1:-1, 1:-1] > 0
        assert inner.sum() > 200
        assert psnr(warped[inner], frames[1][inner]) > 36
        assert psnr(frames[1 + shift][inner], frames[1][inner]) < 27


def test_flow_is_to_the_neighbour_in_the_source_whatever_the_stride(swirl):
    near, far = (
        loader_of("inpaint", swirl, [{"clip": {"frames": 2, "stride": stride}}]).batch(0)
        for stride in (1, 3)
    )
    assert torch.equal(near.flow_forward, far.flow_forward)


def test_nothing_moves_beyond_the_frame(swirl):
    batch = loader_of("inpaint", swirl, ["letterbox"], (64, 64)).batch(0)
    assert (batch.images[..., 48:, :] == 114).all()
    assert not batch.flow_forward[..., 48:, :].any()
    assert batch.flow_forward[..., :48, :].any(2).all()


def test_sources_without_flow_get_zeros_even_alone_in_a_batch(swirl, videos):
    loader = loader_of("inpaint", [{**swirl, "name": "swirl"}, videos], batch_size=1)
    batches = [loader.batch(step) for step in range(5)]
    assert {batch.has_flow.item() for batch in batches} == {True, False}
    for batch in batches:
        assert batch.has_flow.item() == batch.ids[0].startswith("swirl:")
        assert batch.flow_backward.any() == batch.has_flow.item()


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_sources_masks_follow_the_pixels_and_replace_holes(tmp_path, geometry):
    frames = np.zeros((6, 48, 64, 3), np.uint8)
    for at, frame in enumerate(frames):
        # Stretched, these edges fall between pixels: on a centre, OpenCV's versions disagree.
        frame[12:30, 12 + 4 * at : 32 + 4 * at, 0] = 255
    write_frames(tmp_path / "videos" / "a", frames)
    write_frames(tmp_path / "masks" / "a", frames[:, ::2, ::2, 0])
    transforms, size = GEOMETRIES[geometry]
    source = {"path": tmp_path / "videos", "masks": tmp_path / "masks"}
    batch = loader_of("inpaint", source, [*transforms, "holes"], size).batch(0)
    red = batch.images[:, :, :1] > 127
    assert (red & batch.masks).sum() / (red | batch.masks).sum() > 0.97


@pytest.mark.parametrize("colours", [{"color_jitter": {"hue": 0.3}}, "hsv"])
def test_colours_change_alike_in_all_frames(videos, colours):
    plain, changed = (
        loader_of("inpaint", videos / "0", transforms).batch(0).images
        for transforms in ([], [colours])
    )
    assert not torch.equal(plain, changed)
    assert torch.equal(changed[:, 0, ..., 8:], changed[:, 4, ..., :-8])


@pytest.mark.parametrize(("transform", "fraction"), [("resize", 1), ("center_crop", 0.8)])
def test_reduced_frames_are_antialiased(real_data, transform, fraction):
    file = real_data / "videos" / "tree.avi"
    settings = {"fraction": fraction} if fraction < 1 else {}
    batch = loader_of("inpaint", file, [{transform: settings}], (48, 64), 1).batch(0)
    whole = fl.open_source(file)[0].frames(batch.frame_indices[0].tolist())
    box = np.array([-160, -120, 160, 120]) * fraction + (160, 120, 160, 120)
    wanted = [Image.fromarray(f).resize((64, 48), Image.BILINEAR, tuple(box)) for f in whole]
    assert psnr(pictures(batch.images[0]), np.stack(wanted)) > 35


def test_validation_counts_every_frame_once_in_clips_as_long_as_trainings(videos):
    clip = {"clip": {"frames": 4, "sampling": "random"}}
    seen = defaultdict(list)
    for batch in loader_of("inpaint", videos, [clip], split="val", val=[videos], batch_size=3):
        assert batch.images.shape[1] == 4
        for name, frames, counted in zip(
            batch.ids, batch.frame_indices, batch.counted, strict=True
        ):
            seen[name[-1]] += frames[counted].tolist()
    assert seen == {"0": [*range(12)], "1": [*range(7)], "2": [0, 1, 2], "3": [0]}


def test_a_validation_frame_has_its_hole_whatever_the_seed_and_the_clips(videos):
    def holes(frames, seed):
        loader = loader_of(
            "inpaint", videos, [{"clip": {"frames": frames}}], split="val", val=[videos], seed=seed
        )
        return torch.cat([batch.masks[batch.counted] for batch in loader])

    assert torch.equal(holes(3, 0), holes(5, 1))
    assert holes(3, 0).flatten(1).any(1).all()


def test_a_bad_video_or_frame_is_replaced_in_training_and_ids_say_so(tmp_path):
    write_videos(tmp_path, 8, 8)
    (tmp_path / "1" / "00007.png").write_bytes(b"no picture")
    write_video(tmp_path / "2.mp4", moving_frames(8)).write_bytes(b"no video")
    loader = loader_of("inpaint", tmp_path, batch_size=3)
    batches = [loader.batch(step) for step in range(8)]
    assert [batch.ids for batch in batches] == [loader.ids(step) for step in range(8)]
    assert {name[-2:] for batch in batches for name in batch.ids} == {":0", ":1"}


USER = """
import numpy as np

def upside_down(record, rng):
    record.frames, record.masks = record.frames[:, ::-1], record.masks[:, ::-1]
    record.flow_forward = record.flow_forward[:, ::-1] * (1, -1)
    return record

def shorter(record, rng):
    record.frames = record.frames[1:]
    return record

class Stills(list):
    classes = ["cat"]

def dataset():
    return Stills([(np.zeros((8, 8, 3), np.uint8), 0)])
"""


def test_the_users_transform_gets_the_clip_so_far_and_others_follow_it(swirl, tmp_path):
    (tmp_path / "own_clips.py").write_text(USER)
    flip = {"flip": {"p": 1}}
    plain = loader_of("inpaint", swirl, ["holes"]).batch(0)
    changed = loader_of(
        "inpaint", swirl, ["holes", "own_clips:upside_down", flip], code=tmp_path
    ).batch(0)
    assert torch.equal(changed.images, plain.images.flip(-2, -1))
    assert torch.equal(changed.masks, plain.masks.flip(-2, -1))
    assert torch.allclose(changed.flow_forward, -plain.flow_forward.flip(-2, -1), atol=1e-5)


def test_the_users_mistakes_are_named(videos, tmp_path):
    (tmp_path / "own_mistakes.py").write_text(USER)
    with pytest.raises(fl.FeedlineError, match=r"`frames` .* must be uint8 \[5, H, W, 3\]"):
        loader_of("inpaint", videos, ["own_mistakes:shorter"], code=tmp_path).batch(0)
    with pytest.raises(fl.FeedlineError, match="reads videos from a `path`"):
        loader_of("inpaint", {"dataset": "own_mistakes:dataset"}, code=tmp_path)
    with pytest.raises(fl.FeedlineError, match="`stride` goes with"):
        loader_of("inpaint", videos, [{"clip": {"sampling": "random", "stride": 2}}])
