"""Numbers for a picture."""

from feedline.tasks.regress.task import Regress

__all__ = ["Regress"]
