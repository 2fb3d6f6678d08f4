"""The `streamkit` command. Each subcommand has a file of its own."""

import io
import logging
import sys

import typer

from streamkit.cli.embed import embed
from streamkit.cli.inspect import inspect
from streamkit.cli.parse import parse
from streamkit.cli.pipelines import pipelines
from streamkit.cli.replay import replay
from streamkit.cli.run import run
from streamkit.cli.serve import serve
from streamkit.cli.terminal import complain
from streamkit.core.errors import StreamkitError

app = typer.Typer(
    help="Every stage of LLM serving as an async-iterator operator.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (serve, run, embed, parse, inspect, pipelines, replay):
    app.command()(command)


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("streamkit").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A narrow locale must not lose an answer.
    try:
        app()
    except (StreamkitError, OSError) as error:  # Such as a full disk under standard output.
        complain(error.message if isinstance(error, StreamkitError) else str(error))
        sys.exit(1)
