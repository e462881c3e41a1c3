"""The compiled parts. They are optional: without them, feedline uses OpenCV and simplejpeg."""

import sys

from setuptools import Extension, setup


def optional(name: str, *headers: str) -> Extension:
    return Extension(
        name,
        [f"src/{name.replace('.', '/')}.c"],
        depends=list(headers),
        extra_compile_args=[] if sys.platform == "win32" else ["-O3", "-ffp-contract=off"],
        libraries=["dl"] if sys.platform == "linux" else [],
        py_limited_api=True,
        optional=True,
    )


setup(
    ext_modules=[
        optional("feedline.transforms._kernels"),
        optional("feedline.media._jpeg", "src/feedline/media/_huffman.h"),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
