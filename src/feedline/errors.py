"""The errors that feedline raises on purpose, and the wording they share."""

import difflib
import time
from collections.abc import Iterable


class FeedlineError(ValueError):
    """A mistake that the user can cure. The command prints the message alone and exits with 2."""


class BadRecordError(FeedlineError):
    """A file was read whole but cannot be decoded."""

    def __init__(self, file: str, reason: str) -> None:
        super().__init__(file, reason)
        self.file = file
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


class ReadError(FeedlineError):
    """A file could not be read, which says nothing of its contents."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.time = time.time()


class OtherRankError(FeedlineError):
    """A failure that another rank reports, so the command need not repeat it on this one."""


class LeakWarning(UserWarning):
    """Some validation files are training files too."""


def suggest(word: object, choices: Iterable[str], kind: str) -> str:
    """The end of a message about an unknown `word`: the nearest of `choices`, then the list."""
    names = list(choices)
    by_case = {name.lower(): name for name in names}
    near = difflib.get_close_matches(str(word).lower(), by_case, n=2)
    if near[1:] and near[0].startswith(f"{near[1]}_") and str(word).isalpha():
        del near[0]  # one word does not mean classify_video rather than classify
    hint = f'did you mean "{by_case[near[0]]}"? The' if near else "the"
    return f"{hint} {kind} are {listing(names)}." if names else f"there are no {kind}."


def listing(names: Iterable[object], most: int = 24) -> str:
    """Names joined by commas, cut short when there are more than `most`."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def first_line(error: BaseException) -> str:
    """Of a library's error, to quote within one of ours."""
    return str(error).strip().partition("\n")[0]
