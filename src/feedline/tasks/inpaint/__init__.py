"""Video inpainting."""

from feedline.tasks.inpaint.task import Inpaint

__all__ = ["Inpaint"]
