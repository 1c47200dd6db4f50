"""`rsihub tasks`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

import rsihub
from rsihub.base.text import table
from rsihub.cli.output import (
    PATH,
    json_option,
    one_line,
    print_json,
    recipe_argument,
    results_only,
    say,
    workspace_option,
)
from rsihub.jobs.places import default_folder


@click.group()
def tasks() -> None:
    """Look at a recipe's task set."""


@tasks.command("list")
@recipe_argument
@workspace_option
@json_option
@results_only()
def list_tasks(recipe: Path, workspace: Path | None, as_json: bool) -> None:
    """List each task with its split. As JSON, a train task has its expected answer too."""
    from rsihub.recipe.load import load_recipe
    from rsihub.search.origin import drawn_for

    parts = drawn_for(load_recipe(recipe), workspace or default_folder(recipe)).splits
    every = [(split, task) for split, part in parts.items() for task in part]
    if as_json:
        print_json([_listed(split, task) for split, task in every])
    else:
        say(table([(task.id, split, one_line(_shown(task), 80)) for split, task in every]))


def _listed(split: "rsihub.Split", task: "rsihub.Task") -> dict[str, object]:
    files = {"files": [str(each.path) for each in task.files]} if task.files else {}
    answer = {"expected": task.expected} if split is rsihub.Split.TRAIN else {}
    return {"id": task.id, "split": split, "input": task.input, **files, **answer}


def _shown(task: "rsihub.Task") -> str:
    return " ".join([*(each.path.name for each in task.files if each.path), task.input])


@tasks.command()
@recipe_argument
@click.option("--against", type=PATH, multiple=True, help="A benchmark that no task may repeat.")
@click.option("--similarity", type=float, help="Shared words that make a near-duplicate: 0.8.")
@click.option("--meaning", is_flag=True, help="Also compare by meaning, with an embedding model.")
@click.option("--cosine", type=float, help="The similarity that is the same meaning: 0.9.")
@click.option(
    "--embedding-model", metavar="NAME", help="An ONNX model on Hugging Face, or a folder."
)
@click.option("--repeats", type=int, help="Tries of each verifier on one input: 3. 0 for none.")
@click.option("--review", is_flag=True, help="Ask a model whether instruction and tests agree.")
@click.option(
    "--pass-rates", type=int, metavar="K", help="Run the seed K times on each train task."
)
@click.option("--keep", type=(float, float), metavar="LOW HIGH", help="The pass rates to keep.")
@click.option("--write", type=PATH, help="Write the cleaned set to this new .jsonl file or folder.")
@json_option
@results_only()
def check(recipe: Path, as_json: bool, **options: Any) -> None:
    """Find broken, trivial, unstable and repeated tasks. Exits with 2 if there are any."""
    from rsihub.builtin.taskcheck.report import INTERRUPTED

    given = {name: value for name, value in options.items() if value is not None}
    if "cosine" in given or "embedding_model" in given:
        given["meaning"] = True
    result = rsihub.check_tasks(recipe, **given)
    if as_json:
        print_json(result)
    else:
        _describe(result, options["write"])
    if result.stopped:
        raise click.exceptions.Exit(130 if result.stopped == INTERRUPTED else 1)
    if result.faults:
        raise click.exceptions.Exit(2)


def _describe(result: "rsihub.TaskCheck", written: Path | None) -> None:
    rows = [
        (
            one_line(fault.task),
            fault.split or "unused",
            fault.kind + " (model-labelled)" * fault.model_labelled,
            one_line(fault.detail, 240),
        )
        for fault in result.faults
    ]
    rates = [(one_line(task), f"{rate:.0%}") for task, rate in result.pass_rates.items()]
    if rates:
        say(table([("train task", "the seed passes"), *rates]))
        mix = sorted(Counter(result.pass_rates.values()).items())
        say("Pass rates: " + ", ".join(f"{count:,} at {rate:.0%}" for rate, count in mix) + "\n")
    for text in filter(None, [table(rows), *result.notes]):
        say(text)
    cost = "" if result.usd == 0 else f" It cost ${result.usd:.2f}." if result.usd else ""
    faulty = len({fault.task for fault in result.faults})
    say(f"{faulty:,} of {result.tasks:,} tasks have a fault.{cost}")
    if result.stopped:
        say(f"The check is incomplete, and wrote no cleaned set: {result.stopped}")
    elif written:
        say(f"Wrote {len(result.kept):,} tasks to {written}. Name it as `path` in [tasks].")
