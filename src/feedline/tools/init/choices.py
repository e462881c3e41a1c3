"""What a task chooses for a plan: its model, stages and optimizer, with their comments."""

from typing import Any, NamedTuple

#: Keys of the plan, each with its value and a comment. Stages are lists of such.
Commented = dict[str, tuple[Any, str]]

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


def adamw(lr: float) -> Commented:
    return {
        "optimizer": ({"name": "adamw", "lr": lr, "weight_decay": 0.05, "decay_biases": False}, ""),
        "schedule": ({"name": "cosine", "warmup_epochs": 1}, ""),
    }


def multiple(value: float, step: int) -> int:
    return step * round(value / step)


def clamp(value: int, low: int, high: int) -> int:
    return min(max(value, low), high)
