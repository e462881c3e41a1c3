"""The parts of a model that `freeze`, `lr_scale` and `layer_decay` speak of."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from torch import Tensor, nn

from feedline.errors import FeedlineError, listing

BACKBONE = "backbone"
_BLOCK = re.compile(r".*?[._]\d+\.")  # up to the first number: `encoder.layer.3.`, `layer2.1.`


class PartsError(FeedlineError):
    """What the plan says of the model's parts does not fit this model."""


def matching(model: nn.Module, patterns: Iterable[str], key: str) -> set[Tensor]:
    """The parameters and buffers that `patterns`, the value of the plan's `key`, stand for."""
    found: set[Tensor] = set()
    for pattern in patterns:
        tensors = _backbone(model, key) if pattern == BACKBONE else _named(model, pattern)
        if not any(isinstance(each, nn.Parameter) for each in tensors):
            raise PartsError(f'{key}: "{pattern}" matches no parameter. {_parts(model)}')
        found |= tensors
    return found


def rate_scales(
    model: nn.Module, by_pattern: Mapping[str, float], layer_decay: float | None
) -> dict[Tensor, float]:
    """Each parameter's factor on the learning rate. Where several apply, they multiply."""
    scales: dict[Tensor, float] = dict.fromkeys(model.parameters(), 1.0)
    for pattern, scale in by_pattern.items():
        for parameter in matching(model, [pattern], "optimizer.lr_scale") & scales.keys():
            scales[parameter] *= scale
    if layer_decay not in (None, 1):
        for parameter, depth in _depths(model).items():
            scales[parameter] *= layer_decay**depth
    return scales


def _named(model: nn.Module, pattern: str) -> set[Tensor]:
    named = (
        *model.named_parameters(remove_duplicate=False),
        *model.named_buffers(remove_duplicate=False),
    )
    return {
        t for name, t in named if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")
    }


def _tensors(module: nn.Module) -> set[Tensor]:
    return {*module.parameters(), *module.buffers()}


def _backbone(model: nn.Module, key: str) -> set[Tensor]:
    if patterns := getattr(model, "backbone_patterns", None):
        return set().union(*(_named(model, pattern) for pattern in patterns))
    if isinstance(module := getattr(model, BACKBONE, None), nn.Module):
        return _tensors(module)
    if callable(classifier := getattr(model, "get_classifier", None)):  # timm's; some have two
        heads = classifier()
        heads = heads if isinstance(heads, tuple | list) else [heads]
        return _tensors(model).difference(*(_tensors(head) for head in heads if head is not None))
    raise PartsError(
        f"{key}: this model has no `backbone`; give it a module as an attribute of that name. "
        + _parts(model)
    )


def _depths(model: nn.Module) -> dict[Tensor, int]:
    """How many layers lie between each parameter and the model's last layer."""
    layers: dict[Tensor, int] = {}
    if callable(matcher := getattr(model, "group_matcher", None)):
        from timm.models import group_parameters

        numbers = group_parameters(model, matcher(coarse=False), reverse=True)
        layers = {p: numbers[name] for name, p in model.named_parameters() if name in numbers}
        top = max(numbers.values())
    else:
        backbone = matching(model, [BACKBONE], "optimizer.layer_decay")
        blocks: dict[str, int] = {}
        for name, parameter in model.named_parameters():
            if parameter in backbone:
                if block := _BLOCK.match(name):
                    blocks.setdefault(block[0], len(blocks) + 1)
                layers[parameter] = blocks[block[0]] if block else len(blocks)
        top = len(blocks) + 1 if blocks else 0
    if not top:
        raise PartsError(
            "optimizer.layer_decay: this model's backbone has no numbered blocks to take as its "
            "layers. Give its parts their rates with `lr_scale`."
        )
    return {parameter: top - layer for parameter, layer in layers.items()}


def _parts(model: nn.Module) -> str:
    names = [name for name, _ in model.named_parameters()]
    for depth in range(1, 4):  # an adapter's only part says nothing
        parts = dict.fromkeys(".".join(name.split(".")[:depth]) for name in names)
        if len(parts) > 1:
            break
    return f"The model's parts are {listing(parts, 12)}."
