"""Running a transform of sequences without any file."""

import numpy as np

from feedline.transforms.reel import Reel, ReelView


class Blank:
    """A video or scene of which only the numbers are known."""

    has_masks, file = False, "blank"

    def __init__(self, length, cameras=1, gap=None):
        self.length, self.cameras, self.gap = length, range(cameras), gap

    def __len__(self):
        return self.length


def reel_after(transform, record, seed=0, piece=None):
    view = ReelView((8, 8), (), (), Reel(record, None, piece, (8, 8)), None)
    return transform(view, np.random.default_rng(seed)).marks
