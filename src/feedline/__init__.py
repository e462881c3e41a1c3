"""Train vision models in PyTorch from the files you already have.

The names here are the whole public interface. Each is imported on first use, so that the command
starts without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline import tasks
    from feedline.errors import FeedlineError
    from feedline.loader.loader import Loader
    from feedline.loader.opening.source import open_source
    from feedline.loader.recipes.batch import Batch
    from feedline.loader.recipes.images import ImageRecipe
    from feedline.plan.plan import Plan
    from feedline.system.seeding import sample_seed
    from feedline.targets.pixels import PixelTarget
    from feedline.targets.target import Target
    from feedline.tools.predict import load_model
    from feedline.training.run import train
    from feedline.training.task import Task
    from feedline.training.trainer import Trainer

__all__ = [
    "Batch",
    "FeedlineError",
    "ImageRecipe",
    "Loader",
    "PixelTarget",
    "Plan",
    "Target",
    "Task",
    "Trainer",
    "load_model",
    "open_source",
    "sample_seed",
    "tasks",
    "train",
]

_HOMES = {
    "Batch": "loader.recipes.batch",
    "FeedlineError": "errors",
    "ImageRecipe": "loader.recipes.images",
    "Loader": "loader.loader",
    "PixelTarget": "targets.pixels",
    "Plan": "plan.plan",
    "Target": "targets.target",
    "Task": "training.task",
    "Trainer": "training.trainer",
    "load_model": "tools.predict",
    "open_source": "loader.opening.source",
    "sample_seed": "system.seeding",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name == "tasks":
        return import_module("feedline.tasks")
    if name not in _HOMES:
        raise AttributeError(f"module 'feedline' has no attribute '{name}'")
    return getattr(import_module(f"feedline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
