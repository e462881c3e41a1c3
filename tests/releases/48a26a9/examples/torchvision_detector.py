"""A detector of your own: torchvision's Faster R-CNN. torchvision_detector.yaml trains it.

feedline calls a detector as torchvision does, with two differences that this class bridges:
labels count from 0, without a class for the background, and the images arrive ready to use.
"""

from torch import nn
from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn


class FasterRCNN(nn.Module):
    # torchvision's detectors normalise for themselves, so ask feedline for plain 0..1.
    mean, std = (0, 0, 0), (1, 1, 1)

    def __init__(self, num_classes, pretrained=False):
        super().__init__()
        self.inner = fasterrcnn_mobilenet_v3_large_320_fpn(
            num_classes=num_classes + 1, weights_backbone="DEFAULT" if pretrained else None
        )
        # They also resize, which the stage's `size` has done already.
        self.inner.transform.resize = _unchanged

    def forward(self, images, targets=None):
        if self.training:
            return self.inner(images, [each | {"labels": each["labels"] + 1} for each in targets])
        return [each | {"labels": each["labels"] - 1} for each in self.inner(images)]


def _unchanged(image, target):
    return image, target
