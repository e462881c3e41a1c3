"""The compiled parts. They are optional: without them, feedline uses OpenCV and simplejpeg."""

import sys
from pathlib import Path

from setuptools import Extension, setup


def optional(name: str) -> Extension:
    source = Path("src", *name.split(".")).with_suffix(".c")
    return Extension(
        name,
        [source.as_posix()],
        depends=[header.as_posix() for header in source.parent.glob("*.h")],
        extra_compile_args=[] if sys.platform == "win32" else ["-O3", "-ffp-contract=off"],
        libraries=["dl", "m"] if sys.platform == "linux" else [],
        py_limited_api=True,
        optional=True,
    )


setup(
    ext_modules=[optional("feedline.transforms._kernels"), optional("feedline.media._jpeg")],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
