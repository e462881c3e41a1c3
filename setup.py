"""The compiled parts. They are optional: feedline can do with OpenCV, simplejpeg and Pillow."""

import os
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup

# One build serves every Python from 3.11, except the free-threaded ones, which lack that interface.
LIMITED = not sysconfig.get_config_var("Py_GIL_DISABLED")


def optional(name: str) -> Extension:
    source = Path("src", *name.split(".")).with_suffix(".c")
    return Extension(
        name,
        [source.as_posix()],
        depends=[header.as_posix() for header in source.parent.glob("*.h")],
        extra_compile_args=[] if sys.platform == "win32" else ["-O3", "-ffp-contract=off"],
        libraries=["dl", "m"] if sys.platform == "linux" else [],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if LIMITED else [],
        py_limited_api=LIMITED,
        optional=os.environ.get("CIBUILDWHEEL") != "1",  # a wheel for others must have them all
    )


setup(
    ext_modules=[
        optional(f"feedline.{name}")
        for name in ("geometry._kernels", "media._jpeg", "media._outline", "media._png")
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if LIMITED else {},
)
