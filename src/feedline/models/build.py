"""From a plan's `model:` to a network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from feedline.errors import FeedlineError, listing
from feedline.geometry.affine import Size
from feedline.models.file import Card, read_model
from feedline.models.heads import with_rows_by_name
from feedline.models.provider import Provider, Request
from feedline.models.timm_models import PRETRAINED_ARGS
from feedline.models.weights import read_state_dict, start_from, unwrapped
from feedline.plan.tasks import TASKS, data_name, task_class
from feedline.plan.training import ModelKeys
from feedline.system.usercode import is_reference, require_callable, resolve
from feedline.system.yamlfile import read_yaml

_ORIGIN, _IMPLIED = "_feedline_origin", "_feedline_implied_args"


class Built(NamedTuple):
    """A network, and the name and arguments that build it again."""

    model: nn.Module
    name: str
    args: dict[str, Any]


def build_model(
    keys: ModelKeys,
    task: str,
    classes: int | Sequence[str],
    sizes: Sequence[Size] = (),
    folder: Path | None = None,
    download: bool = True,
) -> Built:
    """The model for `task`, ready for inputs of these `sizes`.

    Without `download`, a pretrained model is built the same but left untrained, unless it is the
    user's. Given the `classes` by name, it keeps the trained output rows of those that it knows.
    """
    names, classes = ((), classes) if isinstance(classes, int) else (classes, len(classes))
    name, args, weights, card = keys.name, dict(keys.args), None, None
    if keys.weights and keys.weights.suffix == ".safetensors":
        weights, card = read_model(keys.weights)
        if card and card.model and name is None and is_reference(card.model):
            raise FeedlineError(
                f'{keys.weights} was built by the code "{card.model}". A model file may not run '
                "code, so give that as the model's `name` if you trust it."
            )
        if card and name in (None, card.model):
            name, args = card.model, card.build_args | args
    if name is None:
        raise FeedlineError(f"{keys.weights} does not say which model it is for; add `name`.")
    pretrained = keys.pretrained and not keys.weights
    implied: dict[str, Any] = {}
    load = None
    if is_reference(name):
        given = args | ({"pretrained": True} if pretrained else {})
        model = _users_model(name, folder, classes, given)
    else:
        began = began_pretrained(keys.weights, card) if keys.weights and card else keys.pretrained
        fetch, provider = pretrained and download, provider_of(name, task, folder)
        request = Request(
            name, classes, args, sizes, began, fetch, bool(keys.weights), names, folder
        )
        model, args, implied = provider.build(request)
        if all(each.ndim < 5 for each in model.parameters()):  # which it is not defined for
            model.to(memory_format=torch.channels_last)
        load = provider.load
    task_class(task, folder).prepare_model(model, classes)
    if keys.weights and weights is None and load:
        load(model, keys.weights)
    elif keys.weights:
        if weights and card:
            weights = with_rows_by_name(model, unwrapped(model, weights), card.classes, names)
        start_from(model, weights or read_state_dict(keys.weights), keys.weights)
    vars(model).update({_ORIGIN: (name, args), _IMPLIED: implied})
    return Built(model, name, args | implied)


def provider_of(name: str, task: str, folder: Path | None) -> Provider:
    """Among the task's providers, and those of the task whose batches it takes."""
    owners = dict.fromkeys((task, data_name(task, folder)))
    own = [each for owner in owners for each in task_class(owner, folder).model_providers]
    if found := next((each for each in own if each.offers and each.offers(name)), None):
        return found
    others = (each for other in TASKS for each in task_class(other).model_providers)
    found = next((each for each in own if each.offers is None), None)
    if found and not any(each.offers and each.offers(name) for each in others):
        return found
    choices = "".join(f"{names}, or " for names in dict.fromkeys(each.names for each in own))
    raise FeedlineError(
        f'"{name}" is not a model for the task {data_name(task, folder)}; those are {choices}'
        'your own as "module:callable".'
    )


def origin_of(model: nn.Module) -> tuple[str, dict[str, Any]] | None:
    """The name and arguments that `build_model` was asked for, which a resumed run must share."""
    return getattr(model, _ORIGIN, None)


def implied_args(model: nn.Module) -> dict[str, Any]:
    """The arguments that `pretrained` added to its origin's. Its model file needs them too."""
    return getattr(model, _IMPLIED, {})


def began_pretrained(file: Path, card: Card) -> bool:
    """For a model file that may lack its implied arguments: what its run's plan says."""
    plan = file.with_name("plan.yaml")
    if str(card.model).partition(".")[0] not in PRETRAINED_ARGS or not plan.is_file():
        return False
    match read_yaml(plan):
        case {"model": {"name": card.model, "pretrained": True} as keys}:
            return not keys.get("weights")
    return False


def _users_model(name: str, folder: Path | None, classes: int, args: dict[str, Any]) -> nn.Module:
    build, args = resolve(name, folder), {"num_classes": classes, **args}
    require_callable(build, name, f"with {listing(args)}", **args)
    model = build(**args)
    if not isinstance(model, nn.Module):
        raise FeedlineError(f'"{name}" must return an nn.Module, not {type(model).__name__}.')
    return model
