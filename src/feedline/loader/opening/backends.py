"""Which code decodes and resamples on this machine, and what to do if it is not the fastest."""

import logging
import sys
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from typing import NamedTuple

import cv2
import PIL

from feedline.geometry import resample
from feedline.media import jpeg, outline

log = logging.getLogger("feedline")

_COMPILE = "install a C compiler and Python's headers, then reinstall feedline with --no-cache-dir"


class _Backend(NamedTuple):
    job: str
    used: str
    drawback: str = ""  #: with its cure; empty for the fastest back end


def describe() -> list[str]:
    """A line for each back end in use, with its library's version."""
    import av

    return [
        *(f"{each.job}: {each.used}" for each in (_jpeg(), _resampling())),
        f"PNG masks: {'compiled' if find_spec('feedline.media._png') else 'Pillow (slower)'}",
        f"outlines: {'compiled' if outline.compiled else 'faster-coco-eval (slower)'}",
        f"other images: Pillow {PIL.__version__}",
        f"video: PyAV {av.__version__}, FFmpeg {av.ffmpeg_version_info}",
    ]


@cache
def warn_if_slow() -> None:
    """Log one warning if a fallback is in use, the first time that a process calls this."""
    if drawbacks := [each.drawback for each in (_resampling(), _jpeg()) if each.drawback]:
        log.warning(" ".join(drawbacks))


def _resampling() -> _Backend:
    if resample.kernels:
        return _Backend("resampling", f"compiled kernels, OpenCV {cv2.__version__}")
    return _Backend(
        "resampling",
        f"OpenCV {cv2.__version__} (slower)",
        "Resampling is a few times slower, and its pixels differ slightly, because feedline's C "
        f"kernels were not built; {_COMPILE}.",
    )


def _jpeg() -> _Backend:
    library = f"libjpeg-turbo {jpeg.TURBO_VERSION or 'of an unknown version'}"
    known = " or ".join(jpeg.HUFFMAN_VERSIONS)
    wheel = (
        f"install a Pillow wheel with libjpeg-turbo {known} (pip install --force-reinstall pillow)"
    )
    if jpeg.compiled_decode and jpeg.OWN_HUFFMAN:
        return _Backend("JPEG", f"{library}, by region, with feedline's Huffman stage")
    if jpeg.compiled_decode:
        return _Backend(
            "JPEG",
            f"{library}, by region, with its own Huffman stage (slower)",
            f"JPEGs decode more slowly, because feedline's Huffman stage is not known to fit "
            f"Pillow's {library}; {wheel}.",
        )
    if sys.platform == "win32":
        cause = "feedline's decoder does not build on Windows; run under WSL to have it"
    elif find_spec("feedline.media._jpeg"):
        cause = f"feedline's decoder cannot use Pillow's JPEG library; {wheel}"
    else:
        cause = f"feedline's decoder was not built; {_COMPILE}"
    other = f"simplejpeg {version('simplejpeg')}" if jpeg.HAS_SIMPLEJPEG else "Pillow"
    return _Backend(
        "JPEG",
        f"{other}, whole pictures (slower)",
        f"JPEGs are decoded whole, which is slower, because {cause}.",
    )
