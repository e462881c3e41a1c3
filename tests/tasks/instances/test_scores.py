import numpy as np
import pytest
import torch
from pycocotools import mask as coco
from torchvision.models.detection.roi_heads import project_masks_on_boxes

from feedline.geometry.affine import Affine
from feedline.models.roi_outputs import GRID_SHIFT
from feedline.targets.original import Original
from feedline.targets.truth import MaskTruth
from feedline.tasks.detect.mistakes import worst_images
from feedline.tasks.instances.scores import MASKS, MaskDetections, original_mask

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # of pycocotools


def ring(size, matrix):
    """A disc with a hole, about (60, 40) in the image that `matrix` maps to."""
    x, y = np.moveaxis(matrix.apply(np.indices(size)[::-1].transpose(1, 2, 0) + 0.5), 2, 0)
    return np.abs(np.hypot(x - 60, y - 40) - 20) < 10


@pytest.mark.parametrize(
    "matrix",
    [
        Affine.scale(0.5, 0.5),
        Affine.scale(2, 1.5).then(Affine.mirror(250)),
        Affine(0, 1, 0, -1, 0, 120),
    ],
)
def test_the_grid_that_torchvision_trains_on_comes_back_as_the_original_mask(matrix):
    on_canvas, wanted = ring((256, 256), matrix.inverse()), ring((90, 120), Affine())
    box = torch.tensor([matrix.hull((27, 8, 92, 73))])
    (grid,) = project_masks_on_boxes(torch.from_numpy(on_canvas)[None], box, torch.zeros(1), 28)

    def overlap(shift):
        code = original_mask(
            grid.numpy(), (box[0] + shift).tolist(), Original((90, 120), None, matrix)
        )
        found = coco.decode(code).astype(bool)
        return (found & wanted).sum() / (found | wanted).sum()

    assert overlap(GRID_SHIFT) > 0.94
    assert overlap(GRID_SHIFT) > max(overlap(0), overlap(1))


def test_a_mask_on_the_padding_is_empty():
    code = original_mask(np.ones((4, 4), np.float32), (0, 95, 20, 110), Original((90, 120), None))
    assert (code["size"], coco.area(code)) == ([90, 120], 0)


def test_the_right_box_with_a_wrong_mask_is_a_mistake():
    left, box = np.asfortranarray(np.indices((8, 8))[1] < 4), np.float32([[0, 0, 8, 8]])
    right, wrong = (coco.encode(each) for each in (left, ~left))
    truth = MaskTruth(box, np.array([0]), np.array([False]), np.array([32.0]), [right])
    found = [MaskDetections(box, np.ones(1), np.array([0]), np.array([x])) for x in (right, wrong)]
    (worst,) = worst_images(["right", "wrong"], [truth] * 2, found, ["cat"], MASKS)
    assert (worst["id"], worst["missed"], worst["false"]) == ("wrong", 1, 1)
