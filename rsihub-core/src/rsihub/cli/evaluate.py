"""`rsihub evaluate`."""

from pathlib import Path
from typing import Any

import click

import rsihub
from rsihub.cli.output import PATH, results_only
from rsihub.cli.report import format_options, present


@click.command()
@click.argument("source", metavar="DIR|RECIPE", type=PATH)
@click.option("--workspace", "-w", metavar="DIR", type=PATH, help="With a recipe: its run.")
@click.option("--candidate", metavar="ID", help="By default the champion.")
@click.option("--agent", metavar="FOLDER", type=PATH, help="A plain agent folder instead.")
@click.option("--split", type=click.Choice(["train", "gate", "sealed"]), help="By default gate.")
@click.option("--tasks", metavar="PATH", type=PATH, help="Other tasks instead, all of them.")
@click.option("--model", metavar="NAME", help="Another of the recipe's [models] tables.")
@click.option("--repetitions", "-k", "k", default=1, metavar="K", help="Trials for each task.")
@click.option("--threshold", default=1.0, help="The least score that passes. By default 1.")
@format_options
@results_only()
def evaluate(source: Path, form: str | None, **options: Any) -> None:
    """Score one agent, outside the lineage: on other tasks, with another model, k times."""
    from rsihub.cli.progress import progress

    with progress() as show:
        result = rsihub.evaluate(source, listeners=[show], **options)
    present(result, form)
