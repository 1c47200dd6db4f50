"""`rsihub compare`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

import rsihub
from rsihub.cli.output import PATH, one_line, printable, results_only
from rsihub.cli.report import format_options, present
from rsihub.jobs.places import default_folder

if TYPE_CHECKING:
    from rsihub.archive.events import Event
    from rsihub.archive.ledger import Entry
    from rsihub.evidence.entrants import Entrant


@click.command()
@click.argument("sources", metavar="RECIPE...|DIR...", nargs=-1, required=True, type=PATH)
@click.option("--seeds", metavar="N", type=int, help="Run seeds 1 to N. By default 3.")
@click.option(
    "--output",
    "-o",
    metavar="DIR",
    type=PATH,
    help="Where runs, tables and plot are kept. By default runs/NAME-comparison.",
)
@format_options
@results_only()
def compare(
    sources: tuple[Path, ...], seeds: int | None, output: Path | None, form: str | None
) -> None:
    """Run recipes over several seeds and rank them, or rank finished runs."""
    from rsihub.evidence.comparison import RESULT
    from rsihub.jobs.compare import SUFFIX

    if len(sources) == 1 and (sources[0] / RESULT).is_file():
        if seeds is not None or output:
            raise rsihub.UsageError(
                f"{sources[0]} is a stored comparison. For --seeds or --output, name its recipes."
            )
        present(rsihub.open_comparison(sources[0]), form)
        return
    settings = {} if seeds is None else {"seeds": seeds}
    result = rsihub.compare(*sources, output=output, listeners=[_progress], **settings)
    present(result, form)
    if output or sources[0].is_file():
        folder = output or default_folder(sources[0], SUFFIX)
        click.echo(f"The tables and plot are in {folder}.", err=True)
    if not result.complete:
        raise rsihub.RSIHubError("Some runs have no result. Mend the cause, and run this again.")


def _progress(entrant: "Entrant", entry: "Entry[Event]") -> None:
    from rsihub.archive import events
    from rsihub.cli.approve import question
    from rsihub.cli.describe import fate_of, score_of
    from rsihub.evidence.workspace.summary import CandidateSummary

    match event := entry.event:
        case events.Finished():
            candidate = CandidateSummary.of(event)
            line = f"{candidate.id} gate {score_of(candidate)}, {fate_of(candidate)}"
        case events.Stopped():
            line = f"{event.state} {one_line(event.message, 200)}".strip()
        case events.Asked():
            line = question(entrant.folder, event)
        case _:
            return
    with suppress(OSError):  # A closed pipe must not end a run.
        click.echo(printable(f"[{entrant.method}, seed {entrant.seed}] {line}"), err=True)
