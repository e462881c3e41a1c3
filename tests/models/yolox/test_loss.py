import pytest
import torch

from feedline.models.yolox import build_yolox, yolox_loss
from tests.models.yolox.scenes import cell_count, pictures, scenes

SIZE = (64, 96)


def outputs(count, device="cpu"):
    return torch.randn(count, cell_count(SIZE), 8, device=device)


@pytest.mark.parametrize("counts", [(0, 0), (0, 4)], ids=str)
def test_every_parameter_gets_a_gradient_without_boxes(counts):
    model = build_yolox("yolox-nano", 3)
    sums, positives = yolox_loss(model(pictures(2, SIZE), raw=True), SIZE, *scenes(counts, SIZE, 3))
    sum(sums.values()).backward()
    assert (positives > 0) == any(counts)
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


def test_the_sums_of_a_batch_are_those_of_its_parts():
    raw, (boxes, labels) = outputs(3), scenes((9, 0, 30), SIZE, 3)
    whole, positives = yolox_loss(raw, SIZE, boxes, labels, l1=True)
    parts = [yolox_loss(raw[[i]], SIZE, [boxes[i]], [labels[i]], l1=True) for i in range(3)]
    assert list(whole) == ["iou", "objectness", "class", "l1"]
    assert positives == sum(count for _, count in parts)
    torch.testing.assert_close(whole, {key: sum(sums[key] for sums, _ in parts) for key in whole})


def test_autocast_does_not_lower_the_precision():
    raw, truth = outputs(2).bfloat16(), scenes((9, 30), SIZE, 3)
    with torch.autocast("cpu", torch.bfloat16):
        result = yolox_loss(raw, SIZE, *truth, l1=True)
    torch.testing.assert_close(result, yolox_loss(raw.float(), SIZE, *truth, l1=True))


def test_an_overflow_in_cells_that_learn_no_box_does_no_harm():
    raw = outputs(1)
    raw[:, 2::3, 2:4] = 200
    raw.requires_grad_()
    sums, _ = yolox_loss(raw, SIZE, *scenes((3,), SIZE, 3), l1=True)
    sum(sums.values()).backward()
    assert raw.grad.isfinite().all()


def test_a_diverged_model_gives_nan_and_no_crash():
    sums, _ = yolox_loss(outputs(2) * torch.nan, SIZE, *scenes((20, 3), SIZE, 3))
    assert sum(sums.values()).isnan()


@pytest.mark.parametrize("counts", [(0, 0), (40, 3)], ids=str)
def test_no_shape_or_branch_depends_on_a_value(counts):
    """Tensors on the meta device have no values, so anything that a GPU would wait for fails."""
    raw = outputs(2, "meta").requires_grad_()
    sums, _ = yolox_loss(raw, SIZE, *scenes(counts, SIZE, 3), l1=True)
    sum(sums.values()).backward()
    assert raw.grad.shape == raw.shape


@pytest.mark.gpu
@pytest.mark.parametrize("boxes_on", ["cpu", "cuda"])
@pytest.mark.parametrize("counts", [(0, 0), (300, 3)], ids=str)
def test_the_host_never_waits_for_the_gpu(counts, boxes_on):
    raw, truth = outputs(2).half(), scenes(counts, SIZE, 3)
    expected = yolox_loss(raw, SIZE, *truth, l1=True)
    raw = raw.cuda().requires_grad_()
    boxes, labels = ([each.to(boxes_on) for each in field] for field in truth)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast("cuda"):
            sums, positives = yolox_loss(raw, SIZE, boxes, labels, l1=True)
        sum(sums.values()).backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close((sums, positives), expected, rtol=1e-4, atol=0, check_device=False)
