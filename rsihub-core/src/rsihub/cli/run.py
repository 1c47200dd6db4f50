"""`rsihub check` and `rsihub run`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

import rsihub
from rsihub.base.text import table
from rsihub.cli.output import (
    json_option,
    print_json,
    recipe_argument,
    results_only,
    say,
    workspace_option,
)
from rsihub.jobs.places import default_folder

if TYPE_CHECKING:
    from rsihub.search.preflight import Plan

_MOST_NAMES = 20
_HOW_TO_GRANT = "To lend one to trials, add its path to `read` in [target]. To store it, track it."


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + (f" and {more} more (see --json)" if more > 0 else "")


def _spare(plan: "Plan") -> str:
    from rsihub.measure.sequence import looks_of

    schedule, used = plan.schedule(), sum(map(len, plan.tasks.values()))
    more = looks_of(schedule)[-1][0] - schedule.size
    return (
        f"{used:,} of {used + len(plan.spare):,} rows; the sealed comparison takes up to "
        f"{more:,} of the others while its answer is open"
    )


@click.command()
@recipe_argument
@workspace_option
@click.option(
    "--try",
    "count",
    metavar="N",
    type=click.IntRange(1),
    help="Also run and pay for N train trials, and work out what the whole run will cost.",
)
@json_option
@results_only()
def check(recipe: Path, workspace: Path | None, count: int | None, as_json: bool) -> None:
    """Find a recipe's faults, with no paid call unless you add --try."""
    plan = rsihub.check(recipe, workspace)
    facts, text = _findings(plan)
    works = True
    if count:
        from rsihub.cli.tryout import describe
        from rsihub.jobs.tryout import try_out

        tried = try_out(plan, count)
        works = tried.forecast is not None
        facts, text = facts | {"tried": tried}, f"{text}\n\n{describe(tried, plan)}"
    if as_json:
        print_json({"ok": works, **facts})
    else:
        say(f"{text}\n{recipe} is ready to run." if works else text)
    if not works:
        raise rsihub.RSIHubError("The agent did not finish every trial. Mend it, and try again.")


def _findings(plan: "Plan") -> tuple[dict[str, object], str]:
    """As JSON, and for people."""
    from rsihub.measure.stats import RERUN_NOISE
    from rsihub.search.estimate import most_trials

    trials, runtime = most_trials(plan), plan.recipe.evaluator.runtime.name
    least = plan.detectable_gain
    sizes = {split: len(part) for split, part in plan.tasks.items()}
    editable = sorted(filter(plan.recipe.surface.allows, plan.seed))
    operators = {
        slot: [each.name for each in bound] for slot, bound in plan.recipe.operators.items()
    }
    root = plan.recipe.target.path
    linked = [
        path.relative_to(root).as_posix()
        for path in plan.recipe.target.read
        if root in path.parents
    ]
    linked = [
        name for name in linked if f"{name}/".startswith(tuple(f"{n}/" for n in plan.left_out))
    ]
    left_out = [name for name in plan.left_out if name not in linked]
    facts: dict[str, object] = {
        "sandbox": plan.backend,
        "runtime": runtime,
        "most_trials": trials,
        "tasks": sizes,
        "editable": editable,
        "operators": operators,
        "detectable_gain": least,
        "spare": len(plan.spare),
        "left_out": left_out,
        "linked": linked,
    }
    reach = f"gains from about {100 * least:.0f} points" if least else "no gain reliably"
    rows = [
        ("Tasks", ", ".join(f"{size} {split}" for split, size in sizes.items())),
        *([("", _spare(plan))] if plan.spare else []),
        ("Sealed", f"detects {reach} (80% power, if {RERUN_NOISE:.0%} of tasks flip by chance)"),
        ("Agent", f"{len(plan.seed)} files, {len(editable)} on the surface"),
        *([("Linked", f"{_some(linked)} (read-only, never stored)")] if linked else []),
        *([("Left out", _some(left_out)), ("", _HOW_TO_GRANT)] if left_out else []),
        ("Trials", "as many as [budget] pays for" if trials is None else f"at most {trials:,}"),
        ("Sandbox", plan.backend),
        *([("Runtime", runtime)] if runtime != "sandbox" else []),
        *((slot.capitalize(), ", ".join(names)) for slot, names in operators.items() if names),
    ]
    return facts, table(rows)


@click.command()
@recipe_argument
@workspace_option
@json_option
@results_only()
def run(recipe: Path, workspace: Path | None, as_json: bool) -> None:
    """Evolve an agent, or go on from where a run stopped."""
    run_and_report(recipe, workspace or default_folder(recipe), as_json=as_json)


def run_and_report(recipe: Path, workspace: Path, *, as_json: bool) -> None:
    """Run with progress on standard error, then print the status."""
    from rsihub.cli.approve import Asker
    from rsihub.cli.describe import status_of
    from rsihub.cli.progress import progress

    with progress(workspace) as listener:
        summary = rsihub.run(recipe, workspace, listeners=[listener, Asker(workspace)]).status()
    if as_json:
        print_json(summary)
    else:
        changed = any(each.parents for each in summary.candidates if each.id == summary.champion)
        what, command = ("the change", "diff") if changed else ("what was tried", "log")
        status = status_of(rsihub.open(workspace))
        say(f"{status}\n\nSee {what} with `rsihub {command} {shlex.quote(str(workspace))}`.")
