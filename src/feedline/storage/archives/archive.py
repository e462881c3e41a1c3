"""An archive as a folder."""

import errno
import os
from functools import cached_property

from feedline.storage.members import ROOT, Members, is_visible
from feedline.storage.place import Place, Stat

#: These make a path lead into an archive unasked. One that a source names is told by its content.
SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz")


class Archive:
    """`members` has a column `sizes`, and whatever `member_place` needs."""

    def __init__(self, address: str, container: Place, modified: float, members: Members) -> None:
        self.address, self.container, self.members = address, container, members
        self._modified = modified

    @cached_property
    def top(self) -> str:
        """The folder that is alone at the top, if there is one."""
        members = self.members
        rows = (row for row in members.children(ROOT) if is_visible(members.name(row)))
        first, second = next(rows, None), next(rows, None)
        return members.name(first) if first and not second and members.is_folder(first) else ""

    def whole_path(self, path: str) -> str:
        """`path`, which may leave out the lone top folder, with it."""
        if not self.top or (path and self.members.find(path) is not None):
            return path
        inner = f"{self.top}/{path}".rstrip("/")
        is_named = path.partition("/")[0] == self.top and self.members.find(inner) is None
        return path if is_named else inner

    def find(self, path: str) -> int | None:
        row = self.members.find(path)
        return self.members.find(self.whole_path(path)) if row is None else row

    def stat(self, path: str) -> Stat | None:
        if (row := self.find(path)) is None:
            return None
        size = int(self.members.index["sizes"][row])
        return Stat(self.members.is_folder(row), size, self.container.version, self._modified)

    def place(self, path: str) -> Place:
        """Of a member; or, for the empty path, of the archive itself."""
        if not path:
            return self.container
        row = self.find(path)
        if row is None or self.members.is_folder(row):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return self.member_place(row)

    def member_place(self, row: int) -> Place:
        index = self.members.index
        return self.container.part(int(index["offsets"][row]), int(index["sizes"][row]))


def open_archive(address: str, place: Place, modified: float) -> Archive | None:
    """None if the file's contents are not an archive's."""
    return None
