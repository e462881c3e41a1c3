"""A progress bar, on a terminal only."""

import contextlib
from collections.abc import Callable, Iterator

from rich import progress

from feedline.system.terminal import console


@contextlib.contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives the function that moves the bar on."""
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=None),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    # Without a thread of its own, which would upset forking.
    with progress.Progress(
        *columns,
        console=console(),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        disable=not console().is_terminal,
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.update(task, advance=count, refresh=True)
