"""What the commands share in how they take arguments and print."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import click

PATH = click.Path(path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
recipe_argument = click.argument("recipe", type=PATH)
workspace_argument = click.argument("folder", metavar="DIR", type=PATH)
workspace_option = click.option(
    "--workspace",
    "-w",
    metavar="DIR",
    type=PATH,
    help="Where the run is kept. By default runs/NAME beside the recipe NAME.toml.",
)

_STDOUT = "rsihub.stdout"
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without the control characters by which an agent's text could drive a terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


@contextmanager
def results_only() -> Iterator[None]:
    """Standard output is for `say` and `print_json`. What a plugin prints goes beside it."""
    click.get_current_context().meta[_STDOUT] = sys.stdout
    with redirect_stdout(sys.stderr):
        yield


def _echo(text: str) -> None:
    ctx = click.get_current_context(silent=True)
    click.echo(text, ctx.meta.get(_STDOUT) if ctx else None)


def say(text: str = "") -> None:
    _echo(printable(text))


def print_json(value: object) -> None:
    import attrs

    def fields(record: attrs.AttrsInstance) -> object:
        return attrs.asdict(record, recurse=False)

    _echo(json.dumps(value, default=fields, allow_nan=False, indent=2))


def one_line(text: str, width: int = 100) -> str:
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else f"{line[: width - 1]}\u2026"
