"""Model files: safetensors, with what it takes to use the weights in the metadata."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import Tensor

from feedline.errors import FeedlineError, first_line
from feedline.system.atomic import replacing
from feedline.system.usercode import is_reference

FORMAT = 1


class Card(NamedTuple):
    """What a model file says of its weights."""

    task: str | None  #: as in the plan; None if the model was trained without one
    model: str | None  #: as in the plan; None if the model was built by the user's script
    args: dict[str, Any]  #: for building the model
    classes: list[str]
    size: list[int] | None  #: of validation, as (height, width)
    transforms: list[Any]  #: of validation, as in the plan
    mean: list[float]
    std: list[float]
    step: int  #: the steps trained
    #: Each training source's `range`, if any has one.
    ranges: Sequence[tuple[float, float] | None] = ()

    @property
    def build_args(self) -> dict[str, Any]:
        """timm would unpickle the file at `checkpoint_path`, which these weights replace anyway."""
        spent = None if is_reference(self.model or "") else "checkpoint_path"
        return {key: value for key, value in self.args.items() if key != spent}


def save_model(file: Path, weights: Mapping[str, Tensor], card: Card) -> None:
    # Copies, since safetensors takes neither channels-last tensors nor tied ones.
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in weights.items()
    }
    metadata = {"feedline": json.dumps({"format": FORMAT, **card._asdict()}, default=repr)}
    with replacing(file) as stream:
        stream.write(safetensors.torch.save(plain, metadata))


def read_model(file: Path) -> tuple[dict[str, Tensor], Card | None]:
    """The weights of any safetensors file, and its card if feedline wrote it."""
    if not file.is_file():
        raise FeedlineError(f"There is no model file at {file}.")
    try:
        with safetensors.safe_open(file, "pt") as opened:
            text = (opened.metadata() or {}).get("feedline")
            weights = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        if text is None:
            return weights, None
        card = json.loads(text)
        version = card.pop("format")
        found = TypeAdapter(Card).validate_python(card) if version == FORMAT else None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        reason = first_line(error)
        raise FeedlineError(f"{file} is not a model file, or is damaged ({reason}).") from error
    if found is None:
        raise FeedlineError(f"{file} has format {version}, which needs a newer feedline.")
    return weights, found
