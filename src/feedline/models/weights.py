"""Starting a model from weights that someone saved, without running any code that they hold."""

import argparse
import copy
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from feedline.errors import FeedlineError, listing
from feedline.models.heads import head_of

log = logging.getLogger("feedline")

_TASKS_OWN = "feedline_"  # begins the names of the buffers that `Task.prepare_model` adds
_AVERAGE = "state_dict_ema"  # timm's, which its own loader prefers


def load_plain(file: str | Path) -> Any:
    """What `torch.save` wrote, if that is tensors, numbers and a training script's arguments."""
    with torch.serialization.safe_globals([argparse.Namespace, *_numpy_scalars()]):
        return torch.load(file, map_location="cpu", weights_only=True)


def read_state_dict(file: Path) -> Mapping[str, Tensor]:
    """The weights in `file`, alone or within a training checkpoint."""
    if not file.is_file():
        raise FeedlineError(f"There is no model file at {file}.")
    refusal = f"{file} cannot be read as a state dict of plain tensors"
    try:
        saved = load_plain(file)
    except Exception as error:  # unpickling bytes that are no pickle can raise nearly anything
        raise FeedlineError(f"{refusal} ({type(error).__name__}).") from error
    if not isinstance(saved, dict) or not all(isinstance(name, str) for name in saved):
        raise FeedlineError(f"{refusal}: it holds a {type(saved).__name__} without their names.")
    keys = (key for key in (_AVERAGE, "state_dict", "model") if isinstance(saved.get(key), dict))
    if (key := next(keys, None)) == _AVERAGE:
        log.info("Taking the averaged weights in %s, as timm does.", file.name)
    return saved[key] if key else saved


def unwrapped(model: nn.Module, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`weights` under the model's names, whatever was around either."""
    own = model.state_dict().keys()
    for wrapper in ("_orig_mod.", "module.", "_orig_mod."):  # of torch.compile and DDP, either way
        if not own & weights.keys():
            weights = {str(name).removeprefix(wrapper): value for name, value in weights.items()}
    within = {f"net.{name}": value for name, value in weights.items()}  # a library's adapter
    return within if own & within.keys() and not own & weights.keys() else dict(weights)


def start_from(model: nn.Module, weights: Mapping[str, Tensor], file: Path) -> None:
    """Load everything but a head that the file lacks, or has for another number of classes."""
    own, weights = model.state_dict(), unwrapped(model, weights)
    # Older files have no counters, and a task's own buffers are in that task's files alone.
    optional = (n for n in own if n.endswith("num_batches_tracked") or n.startswith(_TASKS_OWN))
    weights = {name: own[name] for name in optional} | {
        name: value
        for name, value in weights.items()
        if name in own or not str(name).startswith(_TASKS_OWN)
    }
    if absent := [name for name in own if not isinstance(weights.get(name), Tensor)]:
        backbone = _backbone_names(model)
        if missing := [name for name in absent if name in backbone]:
            raise FeedlineError(f"{file} is for another model: it lacks {listing(missing, 3)}.")
        weights |= {name: own[name] for name in absent}
    if extra := [name for name in weights if name not in own]:
        raise FeedlineError(f"{file} is for another model: it also has {listing(extra, 3)}.")
    resized = [name for name in own if own[name].shape != weights[name].shape]
    rigid = [name for name in resized if name not in head_of(model).others]
    if others := [name for name in rigid if own[name].shape[1:] != weights[name].shape[1:]]:
        raise FeedlineError(f"{file} is for another model: {listing(others, 3)} differ in shape.")
    model.load_state_dict({name: own[name] if name in resized else weights[name] for name in own})
    if absent:
        log.info("%s has no head, so %s start afresh.", file.name, listing(absent, 6))
    if resized:
        log.info("%s has other classes, so %s start afresh.", file.name, listing(resized, 6))


def _backbone_names(model: nn.Module) -> set[str]:
    """Of all weights but the head's. Only a model with timm's `reset_classifier` tells those."""
    backbone: Any = model
    if hasattr(model, "reset_classifier"):
        backbone = copy.deepcopy(model)
        backbone.reset_classifier(0)
    return set(backbone.state_dict())


def _numpy_scalars() -> list[Any]:
    """What a pickle names to rebuild a NumPy number, such as the best AP beside the weights."""
    scalar = np.float64().__reduce__()[0]
    codes = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
    as_numpy_1_saved_it = (scalar, "numpy.core.multiarray.scalar")
    return [scalar, as_numpy_1_saved_it, np.dtype, *{type(np.dtype(code)) for code in codes}]
