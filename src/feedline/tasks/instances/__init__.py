"""Instance segmentation."""

from feedline.tasks.instances.task import Instances

__all__ = ["Instances"]
