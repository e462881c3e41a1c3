"""Millions of strings, without a Python object for each."""

import heapq
from array import array
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

RUN = 1 << 18  # strings that are sorted at once


class StringColumn:
    """A list of strings as UTF-8, end to end. Each costs 8 bytes more, where a `str` costs 60."""

    def __init__(self, strings: Iterable[str] = ()) -> None:
        self.text = bytearray()
        self.starts = array("q", [0])
        for string in strings:
            self.append(string)

    def append(self, string: str) -> None:
        self.text += string.encode("utf-8", "surrogatepass")
        self.starts.append(len(self.text))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, at: int) -> str:
        return self.text[self.starts[at] : self.starts[at + 1]].decode("utf-8", "surrogatepass")

    def __iter__(self) -> Iterator[str]:
        text = self.text
        for start, end in pairwise(self.starts):
            yield text[start:end].decode("utf-8", "surrogatepass")


def sorted_strings(strings: Iterator[str]) -> Iterator[str]:
    """As `sorted`, in little more memory than the text takes. `strings` is used up at once."""
    runs = []
    while run := sorted(islice(strings, RUN)):
        runs.append(StringColumn(run))
    return heapq.merge(*runs)
