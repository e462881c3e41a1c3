"""Classification."""

from feedline.tasks.classify.task import Classify

__all__ = ["Classify"]
