"""The `feedline` command. Heavy libraries are imported by the commands that use them."""

import sys
import time

import typer

from feedline.cli import planning, shipping, show, training
from feedline.errors import FeedlineError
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
app.command("schema")(planning.schema)


def main() -> None:
    try:
        with showing_the_log():
            app(prog_name="feedline")
    except FeedlineError as error:
        if local_rank() > 0:
            # If all ranks made this mistake, the first says so and the launcher ends the rest.
            time.sleep(3)
        console().print(f"Error: {error}", style="red")
        sys.exit(2)
    except SystemExit as stop:
        # When the first stopped rank exits, torchrun sends SIGTERM to those that are about to.
        if local_world_size() > 1 and stop.code:
            ignore_stop_signals()
        raise
