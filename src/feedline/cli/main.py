"""The `feedline` command. Heavy libraries are imported by the commands that use them."""

import contextlib
import errno
import sys
import time
from collections.abc import Iterator
from typing import Annotated

import typer

from feedline.cli import cache, planning, shipping, show, training
from feedline.errors import FeedlineError, OtherRankError
from feedline.system.ranks import local_rank, local_world_size
from feedline.system.signals import ignore_stop_signals
from feedline.system.terminal import console, showing_the_log

app = typer.Typer(
    help="Train vision models in PyTorch from the files you already have.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("demo")(training.demo)
app.command("init")(planning.init)
app.command("check")(planning.check)
app.command("show")(show.show)
app.command("train")(training.train)
app.command("eval")(training.evaluate)
app.command("predict")(shipping.predict)
app.command("export")(shipping.export)
app.command("bench")(planning.bench)
app.command("cache")(cache.cache)
app.command("schema")(planning.schema)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        from feedline.loader.opening.backends import describe

        print(f"feedline {version('feedline')}", f"torch {version('torch')}", *describe(), sep="\n")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            help="Print the version and the back ends.",
        ),
    ] = False,
) -> None:
    """Options that come before a command."""


def main() -> None:
    try:
        with showing_the_log(), _reporting_full_disks():
            app(prog_name="feedline")
    except FeedlineError as error:
        if local_rank() > 0 or isinstance(error, OtherRankError):
            # The launcher ends all ranks when one exits, so the one that speaks must come first.
            time.sleep(3)
        if not isinstance(error, OtherRankError):
            console().print(f"Error: {error}", style="red")
        sys.exit(2)
    except SystemExit as stop:
        # When the first stopped rank exits, torchrun sends SIGTERM to those that are about to.
        if local_world_size() > 1 and stop.code:
            ignore_stop_signals()
        raise


@contextlib.contextmanager
def _reporting_full_disks() -> Iterator[None]:
    """For standard output, and for what a library writes."""
    try:
        try:
            yield
        finally:
            with contextlib.suppress(BrokenPipeError):
                sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        with contextlib.suppress(OSError):  # or Python would try again as it exits
            sys.stdout.close()
        raise FeedlineError(
            f"{error.filename or 'The output'} could not be written: {error.strerror}."
        ) from error
