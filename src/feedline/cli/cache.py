"""The command that shows and empties the cache folder."""

import time
from typing import Annotated

from typer import Option

from feedline.cli.tables import plain, table
from feedline.errors import FeedlineError
from feedline.system.machine import cache_folder

_PARTS = {"indexes": "indexes", "verdicts": "verdicts on JPEGs", "weights": "pretrained weights"}


def cache(
    clear: Annotated[
        bool, Option("--clear", help="Empty the disk cache and remove the indexes and verdicts.")
    ] = False,
) -> None:
    """Show what is kept in the cache folder, or empty it."""
    from feedline.storage.disk_cache import space, upkeep

    folder = cache_folder()
    if clear:
        notes = [*folder.glob("indexes/*"), *folder.glob("verdicts/*")]
        before = space.measure(space.root())[1]
        try:
            upkeep.clear()
            freed = max(0, before - space.measure(space.root())[1])
            for file in (each for each in notes if each.is_file()):
                freed += space.remove(file)
                file.unlink(missing_ok=True)  # to raise, if that has failed
        except OSError as error:
            raise FeedlineError(f"{folder} cannot be emptied: {error.strerror}.") from error
        print(f"Freed {space.in_words(freed)} in {plain(folder)}")
        return
    datasets = upkeep.kept_datasets()
    rows: list[tuple[object, ...]] = [("", "files", "size", "last used")]
    for each in datasets:
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(each.used)) if each.used else "in use"
        rows.append((f"  {each.dataset}", each.entries, space.in_words(each.size), used))
    entries, held = sum(each.entries for each in datasets), sum(each.size for each in datasets)
    rows.insert(1, ("disk cache", entries, space.in_words(held), ""))
    for name, title in _PARTS.items():
        files, size = space.measure(folder / name)
        rows.append((title, files, space.in_words(size if files else 0), ""))
    print(plain(folder), table(rows), sep="\n")
    if folder.exists():
        bound = space.in_words(space.default_bound(folder, held))
        print(f"Without --disk-cache, a job lets the disk cache grow to {bound}.")
