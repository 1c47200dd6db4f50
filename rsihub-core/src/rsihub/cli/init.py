"""`rsihub init`: from a prompt and a table of tasks to a recipe that runs."""

import os
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rsihub.base.errors import UsageError
from rsihub.cli.output import PATH

if TYPE_CHECKING:
    from rsihub.recipe.model import Caps

_MAX_PROMPT_BYTES = 10_000_000


@click.command()
@click.argument("folder", metavar="[DIR]", type=PATH, default=".")
@click.option("--prompt", type=PATH, metavar="FILE", help="The system prompt to start from.")
@click.option(
    "--tasks",
    type=PATH,
    metavar="PATH",
    help="A CSV, JSON, Excel or Parquet table, or a folder of container tasks.",
)
@click.option(
    "--template", metavar="NAME", help="The agent: prompt (default), tools, or a plugin's."
)
@click.option("--method", metavar="NAME", help="The recipe to extend, if not the default.")
@click.option("--model", metavar="NAME", help="The provider's name for the agent's model.")
@click.option("--base-url", metavar="URL", help="An OpenAI-compatible endpoint.")
@click.option("--api-key-env", metavar="VAR", help="The name of the variable that holds the key.")
@click.option("--input", metavar="COLS", help="The columns that the agent receives: a,b,c.")
@click.option("--expected", metavar="COLS", help="The columns of right answers.")
@click.option("--files", metavar="COLS", help="The columns that name each task's files.")
@click.option("--sheet", metavar="NAME", help="The workbook's sheet, if several would fit.")
@click.option("--scorer", metavar="NAME", help="How to score: exact (default), or another.")
@click.option("--rubric", type=PATH, metavar="FILE", help="What a model should judge answers by.")
@click.option("--agent", "own", type=PATH, metavar="FOLDER", help="Your own application.")
@click.option("--entry", metavar="MODULE:FUNCTION", help="Its function that answers a task.")
@click.option("--surface", metavar="PATTERN", multiple=True, help="Its files that may change.")
@click.option("--python", type=PATH, metavar="FILE", help="Its interpreter, if not the nearest.")
def init(
    folder: Path,
    prompt: Path | None,
    tasks: Path | None,
    template: str | None,
    method: str | None,
    model: str | None,
    base_url: str | None,
    api_key_env: str | None,
    scorer: str | None,
    rubric: Path | None,
    own: Path | None,
    entry: str | None,
    surface: tuple[str, ...],
    python: Path | None,
    **columns: str | None,
) -> None:
    """Write a recipe and an agent for your prompt and tasks, or else a small example."""
    from rsihub.base import plugins
    from rsihub.scaffold import example, seeding
    from rsihub.scaffold import writing as project
    from rsihub.scaffold.application import inspect_application
    from rsihub.scaffold.cap import write_capped
    from rsihub.scaffold.columns import Asked, Chosen

    endpoint = project.Endpoint.of(model, base_url, api_key_env)
    scorer, criteria = _scoring(scorer, rubric)
    given, asked = _read(prompt, "--prompt") if prompt else None, Asked(**columns)
    if method:
        project.find("recipes", method, "--method")
    if own or entry or surface or python:
        if not (own and entry and surface and tasks) or prompt or template:
            raise UsageError(
                "An agent of your own takes --agent FOLDER, --entry MODULE:FUNCTION, --surface "
                "PATTERN and --tasks FILE, and no --prompt or --template."
            )
        app = inspect_application(own, entry, surface, python, folder)
        method = method or project.method_for(app.template)
        table = project.inspect_tasks(tasks, folder, asked, scorer, "")
        settings = (app.template, method, table, scorer, endpoint)
        render = partial(project.recipe, *settings, rubric=criteria, runs=app.runs)
        cap = write_capped(folder, {}, app.template, render)
        # No line is added to an application's prompt, so the note about one is left out.
        gets = next(seeding.described(table.columns, scorer, ""))
        click.echo("\n".join([f"Wrote {folder / 'recipe.toml'}.", *app.notes, gets]))
        click.echo(project.rows_used(table, method))
        _say_what_is_next(folder, cap, endpoint.api_key_env)
        return

    named = method or plugins.default_method()
    template = template or (named if named in plugins.installed("templates") else "prompt")
    agent = project.find("templates", template, "--template")
    method = method or project.method_for(agent)

    files = {f"agent/{path}": data for path, data in agent.files().items()}
    if agent.example_tasks:
        if asked != Asked() or scorer != "exact":
            raise UsageError("A task's tests score it. Leave out --input, --expected and --scorer.")
        table = project.task_folder(tasks, folder)
        if tasks is None:
            files |= {f"tasks/{path}": data for path, data in agent.example_files().items()}
    elif tasks is None:
        if prompt or asked != Asked():
            raise UsageError(
                "Add --tasks FILE: a table with a column of inputs and one of answers."
            )
        table = project.TaskTable("tasks.csv", Chosen(), project.FRACTIONS)
        files["tasks.csv"] = example.table().encode()
        files[f"agent/{agent.prompt_file}"] = example.PROMPT.encode()
    else:
        table = project.inspect_tasks(tasks, folder, asked, scorer, given or "")
    for path, data in seeding.prompt_files(agent, table.columns, given).items():
        files[f"agent/{path}"] = data
    render = partial(project.recipe, agent, method, table, scorer, endpoint, rubric=criteria)
    cap = write_capped(folder, files, agent, render)

    click.echo(f"Wrote {folder / 'recipe.toml'} and {folder / 'agent'}/.")
    scoring = [*seeding.described(table.columns, scorer, given), project.rows_used(table, method)]
    click.echo(f"It needs {agent.needs}" if agent.needs else "\n".join(scoring))
    _say_what_is_next(folder, cap, endpoint.api_key_env)


def _say_what_is_next(folder: Path, cap: "Caps", api_key_env: str | None) -> None:
    recipe, workspace = (shlex.quote(str(folder / name)) for name in ("recipe.toml", "workspace"))
    limit = f"${cap.usd:,}" if cap.usd else f"{cap.trials:,} trials"
    limit += f", and its search at {cap.search_trials:,} trials" if cap.search_trials else ""
    click.echo(f"The run is capped at {limit}. [budget] in the recipe sets that.")
    key = f"set {api_key_env}, then " if api_key_env and not os.environ.get(api_key_env) else ""
    click.echo(f"Next, {key}run:\n  rsihub run {recipe} --workspace {workspace}")


def _scoring(scorer: str | None, rubric: Path | None) -> tuple[str, str]:
    """The scorer's name, and the judge's rubric."""
    if rubric is None:
        return scorer or "exact", ""
    if scorer not in (None, "judge"):
        raise UsageError("--rubric is for the judge. Leave out --scorer.")
    if not (text := _read(rubric, "--rubric")).strip():
        raise UsageError(f"--rubric: {rubric} is empty. Say in it what makes an answer good.")
    return "judge", text.replace("\r\n", "\n")


def _read(path: Path, option: str) -> str:
    from rsihub.base.decoding import read_text

    try:
        return read_text(path, _MAX_PROMPT_BYTES)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None
