"""The names of an archive's members, and the links among them."""

import logging
import posixpath
from bisect import bisect_left

from feedline.errors import FeedlineError

log = logging.getLogger("feedline")

_MOST_HOPS = 40  # as Linux
_MOST_LINKED = 1_000_000  # paths that links to folders may add, beyond 16 for each member


def clean(name: str) -> str:
    """Relative, without "." or "..", and without a last slash."""
    if "/." in name or "//" in name or name.startswith((".", "/")) or name.endswith("/"):
        return posixpath.normpath(f"/{name.lstrip('/')}")[1:]
    return name


def link_target(name: str, text: str) -> str:
    """Of a symbolic link, from the top of the archive. It may hold ".."."""
    return posixpath.join(posixpath.dirname(name), text)


def follow_links(address: str, paths: list[str], links: dict[str, str]) -> list[tuple[str, int]]:
    """The further paths that `links` give, each with the position in `paths` of what it names.

    A folder's path ends in "/". Links that lead nowhere or out of the archive give none.
    """
    if not links:
        return []
    numbers = {path: number for number, path in enumerate(paths)}
    ordered = sorted({*numbers, *links})
    found: list[tuple[str, int]] = []
    lost = []
    # With each, the folders that the way to it went through, in order not to go round in circles.
    waiting = [(name, name, tuple[str, ...]()) for name in links]
    while waiting:
        name, link, through = waiting.pop()
        target, through = _resolved(link, links), (*through, link)
        if target in numbers:
            found.append((name, numbers[target]))
            continue
        prefix = f"{target}/" if target else ""
        if target is not None and any(each.startswith(prefix) for each in through):
            continue
        within = ordered[bisect_left(ordered, prefix) : bisect_left(ordered, f"{target}0")]
        if target is None or not within:
            lost.append(name)
            continue
        for path in within:
            new = f"{name}/{path[len(prefix) :]}"
            if path in links:
                waiting.append((new, path, through))
            else:
                found.append((new, numbers[path]))
        if len(found) + len(waiting) > _MOST_LINKED + 16 * len(ordered):
            raise FeedlineError(
                f"The links to folders in {address} multiply its files beyond reason; make the "
                "archive again without them."
            )
    if lost:
        log.warning(
            "%s has links to what is not in it, which are left out: %s%s. `tar -h` stores the "
            "files themselves.",
            address,
            min(lost),
            f" and {len(lost) - 1:,} more" if lost[1:] else "",
        )
    return found


def _resolved(path: str, links: dict[str, str]) -> str | None:
    """Without links on the way. None if it leaves the archive or never ends."""
    done: list[str] = []
    parts, hops = path.split("/")[::-1], 0
    while parts:
        if (part := parts.pop()) == "..":
            if not done:
                return None
            done.pop()
        elif part not in ("", "."):
            done.append(part)
            if (target := links.get("/".join(done))) is not None:
                if target.startswith("/") or (hops := hops + 1) > _MOST_HOPS:
                    return None
                done = []
                parts += target.split("/")[::-1]
    return "/".join(done)
