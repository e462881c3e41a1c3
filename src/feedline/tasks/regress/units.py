"""A network learns numbers of about unit size, and its model gives them in the table's units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from feedline.tasks.common.whole_picture import checked_rows


def add_units(model: nn.Module, columns: int) -> None:
    """As buffers, they are in every checkpoint, average, model file and export."""
    if not hasattr(model, "feedline_target_std"):
        model.register_buffer("feedline_target_mean", torch.zeros(columns))
        model.register_buffer("feedline_target_std", torch.ones(columns))
        model.register_forward_hook(_in_units)


def fit_units(model: Any, rows: Sequence[Any]) -> None:
    """`rows` are the targets of some training records."""
    targets = np.array(rows, np.float64)
    spread = np.where(np.ptp(targets, axis=0) > 0, targets.std(0), 1)
    model.feedline_target_mean.copy_(torch.from_numpy(targets.mean(0)))
    model.feedline_target_std.copy_(torch.from_numpy(spread))


def unit_of(model: Any) -> Tensor:
    """[columns], each one's standard deviation."""
    return model.feedline_target_std


def _in_units(model: Any, _: Any, output: Any) -> Tensor:
    unit = unit_of(model)
    return checked_rows(output, len(unit)) * unit + model.feedline_target_mean
