import pytest
import torch
from torch.nn import functional

import feedline as fl
from feedline.tasks.common.cross_entropy import CrossEntropy

GENERATOR = torch.Generator().manual_seed(0)
TARGETS = {
    "classes": ((6, 3), torch.tensor([0, 1, 2, 2, 1, 0])),
    "shares": ((6, 3), torch.rand(6, 3, generator=GENERATOR).softmax(1)),
    "masks": ((1, 3, 2, 2), torch.tensor([[[0, -100], [2, 1]]])),
}


def loss(keys, logits, targets, **flags):
    task = fl.tasks.Classify()
    task.classes = "abc"
    return CrossEntropy(**keys).of(task, logits, targets, flags)


@pytest.mark.parametrize("kind", TARGETS)
def test_focal_without_focus_is_torchs_cross_entropy(kind):
    shape, targets = TARGETS[kind]
    logits, weights = torch.randn(shape, generator=GENERATOR), [1.0, 2, 5]
    keys = {"name": "focal", "gamma": 0}
    total, _ = loss(keys, logits, targets, label_smoothing=0.2, class_weights=weights)
    expected = functional.cross_entropy(
        logits, targets, torch.tensor(weights), reduction="sum", label_smoothing=0.2
    )
    torch.testing.assert_close(total, expected)


@pytest.mark.parametrize("kind", ["classes", "masks"])
def test_focal_weights_each_term_by_how_wrong_it_is(kind):
    shape, targets = TARGETS[kind]
    logits = torch.randn(shape, generator=GENERATOR)
    each = functional.cross_entropy(logits, targets, reduction="none")[targets >= 0]
    total, count = loss({"name": "focal"}, logits, targets)
    torch.testing.assert_close(total / count, ((1 - (-each).exp()) ** 2 * each).mean())


def test_a_sure_answer_has_a_finite_gradient_under_a_small_gamma():
    logits = torch.tensor([[200.0, 0, -200]], requires_grad=True)
    loss({"name": "focal", "gamma": 0.5}, logits, torch.tensor([0]))[0].backward()
    assert logits.grad.isfinite().all()
