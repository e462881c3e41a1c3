"""View synthesis."""

from feedline.tasks.views.task import Views

__all__ = ["Views"]
