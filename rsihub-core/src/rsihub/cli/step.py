"""`rsihub step` and `rsihub drive`."""

from pathlib import Path

import click

import rsihub
from rsihub.cli.approve import Asker
from rsihub.cli.output import (
    PATH,
    json_option,
    print_json,
    recipe_argument,
    results_only,
    say,
    workspace_option,
)
from rsihub.jobs.places import default_folder


def _instructions(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        from rsihub.toolkit import Prompt

        say(Prompt("rsihub.builtin.steering", "instructions.md").text.rstrip())
        ctx.exit()


@click.command()
@recipe_argument
@workspace_option
@click.option(
    "--operators",
    "revision",
    metavar="FILE",
    type=PATH,
    help="A TOML file whose [operators] are laid over the recipe's for this step.",
)
@click.option("--note", default="", metavar="TEXT", help="Why the operators were revised.")
@click.option("--finish", is_flag=True, help="Take no step: open the sealed split, and end.")
@click.option(
    "--instructions",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_instructions,
    help="Print what a coding agent needs to drive this.",
)
@click.option("--json", is_flag=True, expose_value=False, help="It always prints JSON.")
@results_only()
def step(
    recipe: Path, workspace: Path | None, revision: Path | None, note: str, finish: bool
) -> None:
    """Make one candidate, and print the outcome for an outer agent."""
    from rsihub.recipe.document import read_document

    folder = workspace or default_folder(recipe)
    # No progress is shown, as it names gate tasks.
    listeners = [Asker(folder)]
    if finish:
        if revision or note:
            raise rsihub.UsageError("--finish takes no step. Leave out --operators and --note.")
        print_json(rsihub.finish(recipe, folder, listeners=listeners).status())
        return
    tables = read_document(revision) if revision else {}
    if tables.keys() - {"operators"} or not isinstance(tables.get("operators", {}), dict):
        raise rsihub.UsageError(f"{revision} may hold only an [operators] table. Remove the rest.")
    operators = tables.get("operators")
    outcome = rsihub.step(recipe, folder, operators=operators, note=note, listeners=listeners)
    print_json(outcome.in_brief())


@click.command()
@recipe_argument
@workspace_option
@click.option("--model", metavar="NAME", help="The [models] table that drives. By default mutator.")
@json_option
@results_only()
def drive(recipe: Path, workspace: Path | None, model: str | None, as_json: bool) -> None:
    """Let a model in the sandbox revise the operators between steps."""
    from rsihub.cli.describe import status_of
    from rsihub.cli.progress import progress

    folder = workspace or default_folder(recipe)
    with progress(folder) as show:
        run = rsihub.drive(recipe, folder, model=model, listeners=[show, Asker(folder)])
    print_json(run.status()) if as_json else say(status_of(run))
