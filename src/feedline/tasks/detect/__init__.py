"""Detection."""

from feedline.tasks.detect.task import Detect

__all__ = ["Detect"]
