import torch

from feedline.models.yolox import detections


def test_overlaps_are_suppressed_within_a_class_only():
    rows = [
        [20, 20, 20, 20, 0.5, 0.8, 0.7],
        [21, 20, 20, 20, 1.0, 0.9, 0.1],
        [20, 20, 20, 20, 0.5, 0.1, 0.6],
        [70, 70, 20, 20, 0.01, 0.05, 0.0],
    ]
    [found] = detections(torch.tensor([rows]))
    assert found["boxes"].tolist() == [[11, 10, 31, 30], [10, 10, 30, 30]]
    assert found["labels"].tolist() == [0, 1]
    torch.testing.assert_close(found["scores"], torch.tensor([0.9, 0.3]))


def test_an_image_with_nothing_in_it_gives_empty_tensors():
    [found] = detections(torch.zeros(1, 50, 7))
    shapes = {name: value.shape for name, value in found.items()}
    assert shapes == {"boxes": (0, 4), "scores": (0,), "labels": (0,)}


def test_the_limit_only_cuts_the_end_off_the_full_result():
    rows = torch.rand(1, 2000, 7)
    rows[..., :4] = rows[..., :4] * 12 + 20  # so dense that few survive
    [full], [cut] = detections(rows, most=2000), detections(rows, most=30)
    assert 30 < len(full["boxes"]) < 200
    torch.testing.assert_close(cut, {name: value[:30] for name, value in full.items()})


def test_wild_boxes_leave_the_others_alone():
    rows = [
        [20, 20, 20, 20, 1, 0, 0.9],
        [21, 20, 20, 20, 1, 0, 0.8],
        [20, 20, 1e30, 1e30, 1, 0.7, 0],
        [20, 20, torch.inf, 20, 1, 0.6, 0],
        [torch.nan] * 7,
    ]
    [found] = detections(torch.tensor([rows]))
    torch.testing.assert_close(found["scores"], torch.tensor([0.9, 0.7]))
