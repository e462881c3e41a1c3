"""Any number of classes for a picture."""

from feedline.tasks.multilabel.task import Multilabel

__all__ = ["Multilabel"]
