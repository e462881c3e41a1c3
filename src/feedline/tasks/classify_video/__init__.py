"""Classifying videos."""

from feedline.tasks.classify_video.task import ClassifyVideo

__all__ = ["ClassifyVideo"]
