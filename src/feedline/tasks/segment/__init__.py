"""Semantic segmentation."""

from feedline.tasks.segment.task import Segment

__all__ = ["Segment"]
