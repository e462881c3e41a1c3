"""Finding objects and their keypoints."""

from feedline.tasks.pose.task import Pose

__all__ = ["Pose"]
