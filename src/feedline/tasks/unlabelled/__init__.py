"""Pictures without labels, as the data of a task of the user's."""

from feedline.tasks.unlabelled.task import Unlabelled

__all__ = ["Unlabelled"]
