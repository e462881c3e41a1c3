import cv2
import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.media.image import read_deep_values, read_image
from tests.cli.running import feedline
from tests.loader.tiny_plans import plan_of

RAMP = np.linspace(0, 1, 64 * 64).reshape(64, 64)
DEEP = {
    "float just over one": (RAMP * 1.02).astype(np.float32),
    "wide float": (300 + RAMP * 3000).astype(np.float32),
    "thermal": (7400 + RAMP * 200).astype(np.uint16),
    "twelve bits": (RAMP * 4095).astype(np.uint16),
    "signed": (RAMP * 3000 - 1000).astype(np.int32),
}


def write_classes(folder, values):
    for name in ("a/0", "a/1", "b/0", "b/1"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(folder / f"{name}.tif")
    return folder


@pytest.mark.parametrize("values", DEEP.values(), ids=DEEP)
def test_check_warns_of_flat_pictures_and_inits_range_makes_a_full_ramp(tmp_path, values):
    data, plan = write_classes(tmp_path / "data", values), tmp_path / "plan.yaml"

    def flat(path):
        (report,) = feedline("check", path, "--json", "--workers", 0).lines
        return [f["file"] for f in report["findings"] if f["kind"] == "pictures that come out flat"]

    assert len(set(flat(data))) == 4
    assert feedline("init", data, "--out", plan, "--no-pretrained").status == 0
    assert not flat(plan)
    source = {"path": data, "range": fl.Plan.load(plan).train[0].range}
    stage = {"epochs": 1, "size": 64, "transforms": "resize"}
    images = fl.Loader(plan_of(source, stage), workers=0).batch(0).images
    assert np.abs(images.numpy() - 255 * RAMP).max() < 2


def test_two_ranges_of_one_file_do_not_share_the_cache_or_a_state(tmp_path):
    data = write_classes(tmp_path, DEEP["twelve bits"])
    wide, narrow = (
        fl.Loader(plan_of({"path": data, "range": [0, high]}), workers=0, cache="4MB")
        for high in (8190, 4095)
    )
    means = [next(iter(loader)).images.float().mean() for loader in (wide, narrow)]
    assert means[0] == pytest.approx(means[1] / 2, abs=1)
    with pytest.raises(fl.FeedlineError, match="range was"):
        narrow.load_state_dict(wide.state_dict())


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_twelve_bit_colours_keep_their_low_bits_and_their_order(tmp_path, suffix):
    rgb = np.stack([RAMP, 1 - RAMP, RAMP.T], axis=2)
    cv2.imwrite(file := str(tmp_path / f"a.{suffix}"), np.uint16(rgb[..., ::-1] * 4095))
    assert np.abs(read_image(file, (0, 4095)) - 255 * rgb).max() < 0.6


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
def test_a_picture_of_eight_bits_stays_as_it_is(tmp_path, suffix):
    Image.fromarray(np.uint8(RAMP * 255)).save(file := str(tmp_path / f"a.{suffix}"))
    assert read_deep_values(file) is None
    assert np.array_equal(read_image(file, (0, 4095)), read_image(file))
