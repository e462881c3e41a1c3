import pytest
import torch
from torch.nn.functional import binary_cross_entropy, one_hot
from torch.overrides import TorchFunctionMode
from torchvision.ops import box_convert, box_iou

from feedline.models.yolox import assignment, decode
from feedline.models.yolox.assignment import Truth, assign
from feedline.models.yolox.cells import cell_grid
from tests.models.yolox.scenes import cell_count, scenes


def plainly(rows, size, boxes, labels):
    """SimOTA for one image, box by box over all cells: {cell: box}."""
    grid = cell_grid(size, "cpu")
    distance = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2 - (grid[:, :2] + 0.5) * grid[:, 2:]
    near = (distance.abs() < 1.5 * grid[:, 2:]).all(dim=-1)
    overlaps = box_iou(boxes, box_convert(rows[:, :4], "cxcywh", "xyxy"))
    chance = (rows[:, 5:] * rows[:, 4:5]).sqrt()
    cost, claims = torch.zeros_like(overlaps), {}
    for box, label in enumerate(labels):
        target = one_hot(label, chance.shape[1]).float().expand_as(chance)
        cost[box] = binary_cross_entropy(chance, target, reduction="none").sum(dim=1)
        cost[box] += -3 * (overlaps[box] + 1e-8).log() + 1e6 * ~near[box]
        quota = max(1, int(overlaps[box, near.any(dim=0)].topk(10).values.sum()))
        for cell in cost[box].argsort()[:quota].tolist():
            claims.setdefault(cell, []).append(box)
    return {
        cell: claimants[0] if len(claimants) == 1 else cost[:, cell].argmin().item()
        for cell, claimants in claims.items()
    }


@pytest.mark.parametrize("size", [(64, 64), (96, 160), (256, 192)], ids=str)
@pytest.mark.parametrize("counts", [(1,), (2, 5), (60, 0, 7)], ids=str)
def test_the_batch_is_assigned_as_each_image_would_be(size, counts, monkeypatch):
    monkeypatch.setattr(assignment, "PAIRS_ON_CPU", 2000)  # slabs that end inside an image
    raw = torch.randn(len(counts), cell_count(size), 9)
    raw[..., :4] = raw[..., :4] * 0.4 + torch.tensor([0.5, 0.5, 1.2, 1.2])
    boxes, labels = scenes(counts, size, 4)
    boxes[0][-1], labels[0][-1] = boxes[0][0], labels[0][0]  # annotated twice

    cells, matched, positive = assign(raw, size, Truth.pack(boxes, labels, raw.device))

    expected = [
        (image * raw.shape[1] + cell, sum(counts[:image]) + box)
        for image, rows in enumerate(decode(raw, size))
        for cell, box in plainly(rows, size, boxes[image], labels[image]).items()
    ]
    pairs = zip(cells[positive].tolist(), matched[positive].tolist(), strict=True)
    assert sorted(pairs) == sorted(expected)


def test_a_box_far_outside_the_image_gets_no_cell():
    truth = Truth.pack([torch.tensor([[200.0, -90, 240, -60]])], [torch.tensor([0])], "cpu")
    assert not assign(torch.zeros(1, cell_count((64, 64)), 6), (64, 64), truth).positive.any()


def test_only_what_mps_can_do_is_asked_of_it():
    """It has no integer `amin`, and may copy a temporary after that is freed."""
    reduced, queued = set(), set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.Tensor.scatter_reduce_:
                reduced.add(args[0].dtype)
            if function is torch.Tensor.to and isinstance(args[1], torch.device):
                queued.add((args[1].type, kwargs["non_blocking"]))
                return args[0]
            return function(*args, **kwargs or {})

    size = (64, 64)
    with Watch():
        for device in ("cuda", "mps"):
            truth = Truth.pack(*scenes((2, 3), size, 4), torch.device(device))
        assign(torch.randn(2, cell_count(size), 9), size, truth)
    assert (reduced, queued) == ({torch.float32}, {("cuda", True), ("mps", False)})
