"""A batch's large arrays, which its samples are rendered into one after another."""

from typing import Any

from numpy.typing import DTypeLike, NDArray

from feedline.loader.building.builder import BatchBuffer
from feedline.loader.recipes.recipe import Rows


class Arrays:
    """Each is allocated when a sample first asks for its row, and is 0 for those that do not."""

    def __init__(self, buffer: BatchBuffer, samples: int) -> None:
        self._buffer, self._samples = buffer, samples
        self._by_name: dict[str, NDArray[Any]] = {}
        self._written: set[str] = set()
        self._kept = 0

    def begin(self) -> Rows:
        """The rows of the next sample, in place of any that was begun and not kept."""
        self._written.clear()
        return self._row

    def keep(self) -> None:
        if len(self._written) < len(self._by_name):
            for name in self._by_name.keys() - self._written:
                self._by_name[name][self._kept] = 0
        self._kept += 1

    def kept(self) -> dict[str, NDArray[Any]]:
        return {name: array[: self._kept] for name, array in self._by_name.items()}

    def _row(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        if name not in self._by_name:
            self._by_name[name] = self._buffer.allocate((self._samples, *shape), dtype)
            self._by_name[name][: self._kept] = 0
        self._written.add(name)
        return self._by_name[name][self._kept]
