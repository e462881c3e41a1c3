"""One tree of files over mounted disks, archives and object stores.

An *address* is an absolute path or a URL. It may lead into an archive as if that were a folder.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from feedline.errors import FeedlineError
from feedline.storage import local
from feedline.storage.archives.archive import SUFFIXES, Archive, open_archive
from feedline.storage.members import ROOT, Members, is_visible, pack_members
from feedline.storage.place import Place, Stat, name_key
from feedline.storage.remote import client
from feedline.storage.retrying import PASSING, retrying
from feedline.storage.state import current, with_parents
from feedline.storage.urls import can_list, is_url
from feedline.system.waiting import naming

_ARCHIVE_ON_THE_WAY = re.compile(rf"(?i)({'|'.join(map(re.escape, SUFFIXES))})(?=[/\\])")


class Member(NamedTuple):
    """As `os.DirEntry`, for what is not on a mounted disk."""

    name: str
    path: str
    is_folder: bool

    def is_dir(self, follow_symlinks: bool = True) -> bool:
        return self.is_folder

    def is_file(self) -> bool:
        return not self.is_folder


Entry = os.DirEntry[str] | Member


def stat(address: str) -> Stat | None:
    """None if there is nothing. The version of a folder in an object store needs `versioned`."""
    if found := inside(address):
        return found[0].stat(found[1])
    if is_url(address):
        return _remote_stat(address)
    return retrying(_local_stat, address)


def versioned(address: str) -> Stat | None:
    found = stat(address)
    if found and not found.version:
        return found._replace(version=_listing(address).index.facts["version"])
    return found


def is_folder(address: str) -> bool:
    if not (can_list(address) or inside(address)):
        return False
    return bool((found := stat(address)) and found.is_folder)


def is_file(address: str) -> bool:
    return bool((found := stat(address)) and not found.is_folder)


def is_local(address: str) -> bool:
    """Whether the system's own calls can open it."""
    return not (hasattr(address, "place") or is_url(address) or inside(address))


def entries(folder: str) -> Iterator[Entry]:
    """What a folder holds, in no order, without hidden files and what systems leave behind."""
    if found := inside(folder):
        members, row = found[0].members, found[0].find(found[1])
    elif is_url(folder):
        members, row = _listing(folder), ROOT
    else:
        yield from _local_entries(folder)
        return
    if row is None:
        raise FeedlineError(f"{folder} cannot be listed: No such file or directory.")
    prefix = f"{folder.rstrip('/')}/" if is_url(folder) else os.path.join(folder, "")
    for child in members.children(row):
        if is_visible(name := members.name(child)):
            yield Member(name, prefix + name, members.is_folder(child))


def locate(file: str) -> Place:
    """Where the bytes lie, by what is known already. Raises `FileNotFoundError` in an archive."""
    if place := getattr(file, "place", None):
        return place
    if found := inside(file):
        return found[0].place(found[1])
    if is_url(file) and (known := current().objects.get(file) or _listed_stat(file)):
        return Place(file, known.version)
    return Place(file)


def pinned(file: str) -> Place | None:
    """As `locate`, with the version and the length even if they have to be asked for."""
    if hasattr(file, "place"):
        return locate(file)
    if not (found := stat(file)) or (found.is_folder and not current().archives.get(file)):
        return None
    return locate(file) if inside(file) else Place(file, found.version, 0, found.size)


def inside(address: str) -> tuple[Archive, str] | None:
    """The archive that `address` is or leads into, and the rest of the path."""
    archives = current().archives
    for suffix in _ARCHIVE_ON_THE_WAY.finditer(address):
        if address[: suffix.end()] not in archives:
            mount(address[: suffix.end()])
    for outer in with_parents(address) if archives else ():
        if archive := archives.get(outer):
            return archive, address[len(outer) + 1 :].replace(os.sep, "/").rstrip("/")
    return None


def mount(address: str) -> Archive | None:
    """Have the file at `address` be a folder from now on, if its contents are an archive's."""
    archives = current().archives
    if address not in archives:
        place, found = pinned(address), stat(address)
        archives[address] = place and found and open_archive(address, place, found.modified)
    return archives[address]


def _local_stat(file: str) -> Stat | None:
    try:
        return local.stat(file)
    except ValueError:  # a name that no file can have
        return None
    except OSError as error:
        if error.errno in PASSING:
            raise
        return None


def _local_entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        try:
            found = naming(os.scandir, folder)
        except OSError as error:
            if error.errno not in PASSING:
                raise
            found = retrying(os.scandir, folder)
        with found:
            yield from (entry for entry in found if is_visible(entry.name))
    except OSError as error:
        raise FeedlineError(f"{folder} cannot be listed: {error.strerror}.") from error


def _remote_stat(url: str) -> Stat | None:
    """Below a folder that was listed, listings answer. Those above it may be huge, or forbidden."""
    storage, parent = current(), url.rpartition("/")[0]
    if not url.partition("://")[2]:
        return None
    if url in storage.listings and storage.listings[url].children(ROOT):
        return Stat(True)
    above = parent
    while "://" in above and above not in storage.listings:
        above = above.rpartition("/")[0]
    if above in storage.listings:
        if above != parent and is_folder(parent):
            _listing(parent)
        return _listed_stat(url)
    if url not in storage.objects:
        is_bucket = can_list(url) and "://" not in parent
        storage.objects[url] = None if is_bucket else retrying(client.head, url)
    if storage.objects[url] or not can_list(url):
        return storage.objects[url]
    return Stat(True) if _listing(url).children(ROOT) else None


def _listed_stat(url: str) -> Stat | None:
    parent, _, name = url.rpartition("/")
    members = current().listings.get(parent)
    if not members or (row := members.find(name)) is None:
        return None
    size, version = int(members.index["sizes"][row]), members.strings("versions")[row]
    return Stat(members.is_folder(row), size, version)


def _listing(folder: str) -> Members:
    listings, folder = current().listings, folder.rstrip("/")
    if not can_list(folder):
        raise FeedlineError(
            f"{folder} cannot be listed, since HTTP has no way to. Give the URL of an archive, of "
            "shards as {first..last}, or of an annotation file."
        )
    if folder not in listings:
        found = retrying(client.list_folder, folder)
        names = [f"{name}/" if each.is_folder else name for name, each in found]
        versions = [each.version for _, each in found]
        facts = {"version": f"{name_key(repr(sorted(zip(names, versions, strict=True)))):016x}"}
        sizes = np.array([each.size for _, each in found], np.int64)
        listings[folder] = Members(pack_members(names, facts, sizes=sizes, versions=versions))
    return listings[folder]
