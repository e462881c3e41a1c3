import pytest
import torch
from torch import nn
from torchvision.ops import masks_to_boxes

import feedline as fl
from tests.tasks.rcnn_plans import rcnn_keys, write_objects


class SquareFinder(nn.Module):
    """Finds the bright squares from the pixels, in torchvision's convention."""

    mean, std = 0, 1 / 255

    def __init__(self, finish):
        super().__init__()
        self.weight, self.finish = nn.Parameter(torch.ones(())), finish

    def forward(self, images, targets=None):
        if self.training:
            return {"loss_area": self.weight * targets[0]["masks"].sum()}
        return [self.found(image[:2] > 125) for image in images]

    def found(self, bright):
        (labels,) = bright.flatten(1).any(1).nonzero(as_tuple=True)
        masks = bright[labels]
        found = {
            "boxes": masks_to_boxes(masks),
            "scores": torch.ones(len(labels)),
            "labels": labels,
        }
        return found | self.finish(masks)


def figures_of(finish, root):
    plan = fl.Plan(**rcnn_keys(write_objects(root, "instances"), "instances", val_size=256))
    with fl.Loader(plan, split="val", workers=0) as val:
        return fl.Trainer(SquareFinder(finish), val=val, device="cpu").evaluate()


@pytest.mark.parametrize("shaped", [lambda masks: masks, lambda masks: masks[:, None].float()])
def test_a_users_model_with_perfect_masks_of_the_inputs_size_scores_1(shaped, tmp_path):
    figures = figures_of(lambda masks: {"masks": shaped(masks)}, tmp_path)
    assert figures["mask_ap"] == figures["mask_ap_medium"] == pytest.approx(1)
    assert "mask_ap_large" not in figures  # as the masks would be at the size they are shown
    assert figures["loss"] == pytest.approx(96 * 96 * 4 / 6)


def test_a_model_without_masks_is_told_so(tmp_path):
    with pytest.raises(fl.FeedlineError, match=r"must return `masks` \[n, H, W\].*returned none"):
        figures_of(lambda masks: {}, tmp_path)
