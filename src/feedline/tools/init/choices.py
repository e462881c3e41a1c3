"""What a task chooses for a plan: its model, stages and optimizer, with their comments."""

from importlib.util import find_spec
from typing import NamedTuple

from feedline.tools.recognise import Commented

SMALL = 500  #: records; under so many, the recipes for small data apply, as they were measured

_DOWNLOAD = "downloaded once; without a network, give `weights: FILE`"


class Setting(NamedTuple):
    gpu: bool
    pretrained: bool


class Choice(NamedTuple):
    batch_size: int
    stages: list[Commented]
    training: Commented
    repeat: int = 1  #: of every source


def model_choice(name: str, setting: Setting, others: str) -> Commented:
    comment = f"{others}. Its weights are {_DOWNLOAD}" if setting.pretrained else others
    return {"model": ({"name": name, "pretrained": setting.pretrained}, comment)}


def can_use_transformers(setting: Setting) -> bool:
    return setting.pretrained and all(map(find_spec, ("transformers", "scipy")))


def transformers_choice(name: str, why: str) -> Commented:
    """Such a model brings its own optimizer and schedule."""
    comment = f"{why}. Downloaded once; for a copy in a folder, write transformers/./FOLDER"
    return {"model": ({"name": f"transformers/{name}", "pretrained": True}, comment)}


def adamw(lr: float) -> Commented:
    return {
        "optimizer": ({"name": "adamw", "lr": lr, "weight_decay": 0.05, "decay_biases": False}, ""),
        "schedule": ({"name": "cosine", "warmup_epochs": 1}, ""),
    }


def multiple(value: float, step: int) -> int:
    return step * round(value / step)


def clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
