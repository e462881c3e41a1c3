"""Train vision models in PyTorch from the files you already have.

The names here are the whole public interface. Each is imported on first use, so that the command
starts without torch.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline.errors import FeedlineError
    from feedline.loader.loader import Loader
    from feedline.plan.plan import Plan
    from feedline.sources.layouts import open_source
    from feedline.system.seeding import sample_seed
    from feedline.tasks.task import Task
    from feedline.tools.predict import load_model
    from feedline.train.run import train
    from feedline.train.trainer import Trainer

__all__ = [
    "FeedlineError",
    "Loader",
    "Plan",
    "Task",
    "Trainer",
    "load_model",
    "open_source",
    "sample_seed",
    "train",
]

_HOMES = {
    "FeedlineError": "errors",
    "Loader": "loader.loader",
    "Plan": "plan.plan",
    "Task": "tasks.task",
    "Trainer": "train.trainer",
    "load_model": "tools.predict",
    "open_source": "sources.layouts",
    "sample_seed": "system.seeding",
    "train": "train.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'feedline' has no attribute '{name}'")
    return getattr(import_module(f"feedline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the subpackage `train` would otherwise put it in place of the function.
        if not (name in _HOMES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
