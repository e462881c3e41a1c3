"""Classification."""

from feedline.tasks.classify.pairs import Pairs
from feedline.tasks.classify.task import Classify

__all__ = ["Classify", "Pairs"]
