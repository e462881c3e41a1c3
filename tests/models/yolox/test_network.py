import pytest
import torch

from feedline.errors import FeedlineError
from feedline.models.yolox import build_yolox, decode
from tests.models.yolox.scenes import cell_count, pictures


@pytest.fixture(scope="module")
def model():
    return build_yolox("yolox-nano", 3).eval()


def test_mean_and_std_give_back_the_bytes(model):
    pixels = torch.arange(256.0)[:, None].expand(-1, 3)
    normalised = (pixels / 255 - torch.tensor(model.mean)) / torch.tensor(model.std)
    torch.testing.assert_close(normalised, pixels)


@torch.no_grad()
def test_a_fresh_model_starts_at_one_percent(model):
    rows = model(pictures(2, (64, 96)))
    assert rows.shape == (2, cell_count((64, 96)), 8)
    assert rows[..., 4:].mean().item() == pytest.approx(0.01, rel=0.05)


def test_zero_outputs_are_the_cells_row_by_row_finest_first():
    boxes = decode(torch.zeros(1, cell_count((32, 64)), 6), (32, 64))[0, :, :4]
    assert boxes[[1, 8, 32, 41]].tolist() == [
        [8, 0, 8, 8],
        [0, 8, 8, 8],
        [0, 0, 16, 16],
        [32, 0, 32, 32],
    ]


@torch.no_grad()
def test_channels_last_under_autocast_gives_the_same_float32_rows(model):
    images = pictures(1, (64, 64))
    with torch.autocast("cpu", torch.bfloat16):
        rows = model(images.contiguous(memory_format=torch.channels_last))
    torch.testing.assert_close(rows, model(images), atol=0.1, rtol=0)


def test_a_size_that_does_not_divide_names_one_that_does(model):
    with pytest.raises(FeedlineError, match=r"not \[64, 100\]; try `size: \[64, 128\]`"):
        model(torch.zeros(1, 3, 64, 100))


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(FeedlineError, match='did you mean "yolox-nano"'):
        build_yolox("yolox_nano", 3)


def test_no_classes_is_an_error():
    with pytest.raises(FeedlineError, match="at least one class"):
        build_yolox("yolox-nano", 0)
