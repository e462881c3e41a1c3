"""Running a transform of sequences without any file."""

import numpy as np

from feedline.geometry.view import View
from feedline.targets.frames import FrameSelection


class Blank:
    """A video or scene of which only the numbers are known."""

    has_masks, file = False, "blank"

    def __init__(self, length, cameras=1, gap=None):
        self.length, self.cameras, self.gap = length, range(cameras), gap

    def __len__(self):
        return self.length


def chosen(chooser, record, seed=0, piece=None):
    return chooser(record, piece, np.random.default_rng(seed))


def targets_after(transform, record, seed=0):
    view = View.of((8, 8), {}, {"frames": FrameSelection(record, None, ())}, None)
    return transform(view, np.random.default_rng(seed)).targets
