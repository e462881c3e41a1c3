"""The compiled kernels. They are optional: without a compiler, feedline uses OpenCV instead."""

import sys

from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "feedline.transforms._kernels",
            ["src/feedline/transforms/_kernels.c"],
            extra_compile_args=[] if sys.platform == "win32" else ["-O3", "-ffp-contract=off"],
            py_limited_api=True,
            optional=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
