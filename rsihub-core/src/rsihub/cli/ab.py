"""`rsihub ab`."""

from typing import Any

import click

import rsihub
from rsihub.cli.output import PATH, results_only
from rsihub.cli.report import format_options, present


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--recipe",
    required=True,
    type=PATH,
    help="The tasks, the scorer and how to run.",
)
@click.option(
    "--require",
    type=click.Choice(["improved", "not-worse"]),
    help="Exit with 3 unless this is shown, and print Markdown.",
)
@click.option("--margin", type=float, help="For not-worse: the loss to rule out. By default 0.02.")
@click.option(
    "--split",
    type=click.Choice(["train", "gate", "sealed", "all"]),
    default="sealed",
    help="By default sealed, which no search has seen.",
)
@format_options
@results_only()
def ab(a: str, b: str, form: str | None, **options: Any) -> None:
    """Say whether B is better than A: two folders, git revisions or runs."""
    from rsihub.cli.progress import progress

    with progress() as show:
        result = rsihub.ab(a, b, listeners=[show], **options)
    present(result, form or ("markdown" if result.require else None))
    if not result.met:
        raise click.exceptions.Exit(3)
