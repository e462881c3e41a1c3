"""Writing zips and tars with the standard library, and reading them back through storage."""

import io
import os
import tarfile
import zipfile
from pathlib import Path

import numpy as np

from feedline.storage import files, state, tree
from feedline.storage.path import absolute, enter


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def tar_bytes(members, format=tarfile.PAX_FORMAT, compression=""):
    """`members` maps names to bytes, to None for a folder, or to (type, target) for a link."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=f"w:{compression}", format=format) as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
            else:
                info.type, info.linkname = content or (tarfile.DIRTYPE, "")
            archive.addfile(info, io.BytesIO(content) if info.size else None)
    return stream.getvalue()


def zip_bytes(members, method=zipfile.ZIP_STORED, zip64=False):
    """With `zip64`, a local header has an extra field that the central one lacks."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in members.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(content)
    return stream.getvalue()


PACKERS = {
    "stored.zip": zip_bytes,
    "deflated.zip": lambda members: zip_bytes(members, zipfile.ZIP_DEFLATED),
    "plain.tar": tar_bytes,
    "packed.tar.gz": lambda members: tar_bytes(members, compression="gz"),
}


def settled(file, data):
    """Backdated, so that its index is kept."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    os.utime(file, (1e9, 1e9))
    return file


def folder_contents(folder):
    found = (
        Path(top, name) for top, _, names in os.walk(folder, followlinks=True) for name in names
    )
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in sorted(found)}


def contents(path, disk_cache=None):
    """Every file under `path`, as a fresh opening sees it."""

    def walk(folder, prefix):
        for entry in tree.entries(folder):
            if entry.is_dir():
                yield from walk(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, files.read_bytes(entry.path)

    with state.opening(disk_cache):
        return dict(walk(str(enter(absolute(path))), ""))
