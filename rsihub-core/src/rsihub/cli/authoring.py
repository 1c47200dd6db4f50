"""`rsihub new-plugin` and `rsihub schema`."""

import shlex
from pathlib import Path

import click

from rsihub.cli.output import PATH, print_json, say


@click.command("new-plugin")
@click.argument("folder", metavar="NAME", type=PATH)
def new_plugin(folder: Path) -> None:
    """Write a plugin to start from, with its tests, in the folder NAME."""
    from rsihub.scaffold.plugin import write_plugin

    family = write_plugin(folder.resolve())
    say(f"Wrote the operator {family}.tournament and the recipe {family}. Next:")
    say(f'  cd {shlex.quote(str(folder))}\n  pip install -e ".[dev]"\n  pytest')


@click.command()
def schema() -> None:
    """Print the JSON Schema of a recipe, for an editor."""
    from rsihub.jobs.schema import recipe_schema

    print_json(recipe_schema())
