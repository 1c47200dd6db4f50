"""The commands that read a workspace."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

import rsihub
from rsihub.base.text import table
from rsihub.cli.output import (
    PATH,
    json_option,
    one_line,
    print_json,
    results_only,
    say,
    workspace_argument,
)


@click.command()
@workspace_argument
@json_option
def status(folder: Path, as_json: bool) -> None:
    """Show a run's state, champion, cost and sealed result."""
    from rsihub.cli.describe import status_of

    run = rsihub.open(folder)
    print_json(run.status()) if as_json else say(status_of(run))


@click.command()
@workspace_argument
@json_option
def log(folder: Path, as_json: bool) -> None:
    """Draw the lineage."""
    from rsihub.cli.lineage import lineage

    summary = rsihub.open(folder).status()
    print_json(summary.candidates) if as_json else say(lineage(summary))


@click.command()
@workspace_argument
@click.argument("candidate", metavar="ID")
@json_option
def show(folder: Path, candidate: str, as_json: bool) -> None:
    """Show one candidate's steps, trials and cost."""
    from rsihub.cli.describe import fate_of, score_of

    details = rsihub.open(folder).show(candidate)
    if as_json:
        print_json(details)
        return
    facts = [
        ("Candidate", f"{details.id}, {fate_of(details)}"),
        ("Why", details.detail),
        ("Parents", ", ".join(details.parents)),
        ("Commit", details.commit or ""),
        ("Gate score", score_of(details)),
        ("Changed", ", ".join(details.changed)),
        ("Summary", details.summary),
        ("Cost", str(details.cost)),
        *((f"Note: {key}", one_line(str(value))) for key, value in details.annotations.items()),
        *(("Lesson", lesson) for lesson in details.lessons),
        *(("Lost trial", f"{each.split} {each.task}: {each.cause}") for each in details.lost),
    ]
    steps = [
        (step.hook, step.operator, f"{step.seconds:.2f} s", one_line(step.failure or ""))
        for step in details.steps
    ]
    trials = [
        (t.split, t.task, f"{t.score:g}", one_line(t.output, 40), one_line(t.feedback, 200))
        for t in details.trials
    ]
    sections: list[Sequence[Sequence[str]]] = [[row for row in facts if row[1]], steps, trials]
    printed = (
        f"{it.operator} printed in {it.hook}:\n{it.printed.rstrip()}"
        for it in details.steps
        if it.printed
    )
    say("\n\n".join([*(table(rows) for rows in sections if rows), *printed]))


@click.command()
@workspace_argument
@click.argument("candidate", metavar="[ID]", required=False)
@click.option("--base", metavar="ID", help="Compare with this candidate instead.")
@click.option(
    "--relative",
    is_flag=True,
    help="In a pipe or file too, give paths from the agent's folder, not its repository's root.",
)
@json_option
def diff(
    folder: Path, candidate: str | None, base: str | None, relative: bool, as_json: bool
) -> None:
    """Show the champion's changes to the seed, or ID's to its parent."""
    run = rsihub.open(folder)
    if as_json:
        print_json({"diff": run.diff(candidate, base)})
    elif sys.stdout.isatty():
        say(run.diff(candidate, base).rstrip("\n"))
    else:
        from rsihub.jobs.apply import patch

        sys.stdout.buffer.write(patch(run, candidate, base, relative=relative))


@click.command()
@workspace_argument
@click.argument("destination", metavar="DEST", type=PATH)
@click.option("--candidate", metavar="ID", default="champion", help="By default the champion.")
@json_option
def export(folder: Path, destination: Path, candidate: str, as_json: bool) -> None:
    """Write the champion's files into a new folder."""
    workspace = rsihub.open(folder)
    name = workspace.candidate(candidate).id
    workspace.export(destination, name)
    if as_json:
        print_json({"candidate": name, "destination": str(destination)})
    else:
        say(f"Wrote {name} to {destination}.")


@click.command()
@workspace_argument
@click.option(
    "--replay",
    metavar="[N]",
    type=click.IntRange(0),
    is_flag=False,
    flag_value=10,
    default=0,
    help="Also run N trials again, 10 without N. Their model calls are paid for.",
)
@click.option(
    "--recipe",
    type=PATH,
    help="Check against this recipe's tasks and scorer. By default a replay takes the run's own.",
)
@json_option
@results_only()
def verify(folder: Path, replay: int, recipe: Path | None, as_json: bool) -> None:
    """Check that every score follows from its trials."""
    audit = rsihub.open(folder).verify(replay=replay, recipe=recipe)
    if as_json:
        print_json(audit)
    elif audit.ok:
        say(
            f"Verified {audit.events:,} events, {audit.candidates:,} candidates "
            f"and {audit.trials:,} trials, of which {audit.rescored:,} were scored again.\n"
            f"The ledger's head is {audit.head}."
        )
        if audit.outdated:
            say(
                f"Today's scorer gives {audit.outdated:,} of them another score than the revision "
                "that graded them did. Confirm the result with `rsihub evaluate`."
            )
        if replay and (again := audit.replay):
            same = again.trials - len(again.differing)
            say(f"{same} of {again.trials} replayed trials scored the same, for {again.cost}.")
            for line in again.differing:
                say(f"  {line}")
    if not audit.ok:
        raise rsihub.RSIHubError("\n".join([f"{folder} does not verify:", *audit.problems[:50]]))
