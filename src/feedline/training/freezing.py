"""Keeping a part of the model as it is, for a stage."""

import contextlib
from collections.abc import Iterator, Sequence

from torch import nn

from feedline.training.parameters import PartsError, matching


def require_freezable(model: nn.Module, patterns: Sequence[str], key: str) -> None:
    found = matching(model, patterns, key)
    if found and all(each in found for each in model.parameters() if each.requires_grad):
        raise PartsError(f"{key}: this freezes the whole model, so nothing would be learnt.")


@contextlib.contextmanager
def frozen(model: nn.Module, patterns: Sequence[str]) -> Iterator[None]:
    """Within this, those parameters get no gradient, and those norms keep their statistics.

    It is undone afterwards, or the next trainer would take them as frozen for good.
    """
    found = matching(model, patterns, "freeze")
    parameters = [each for each in model.parameters() if each in found and each.requires_grad]
    norms = [
        module
        for module in model.modules()
        if module.training
        and (statistics := getattr(module, "running_var", None)) is not None
        and found.issuperset(list(module.parameters(recurse=False)) or [statistics])
    ]

    def switch(learns: bool) -> None:
        for parameter in parameters:
            parameter.requires_grad_(learns)
        for norm in norms:
            norm.training = learns

    switch(False)
    try:
        yield
    finally:
        switch(True)
