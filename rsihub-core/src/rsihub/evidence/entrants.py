"""Reading the runs of a comparison, and refusing those that cannot be ranked together."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from rsihub.archive import events
from rsihub.archive.artifacts import Snapshot
from rsihub.archive.history import champion_of
from rsihub.base.codec import digest
from rsihub.base.errors import UsageError
from rsihub.base.records import Data, Split
from rsihub.evidence.comparison import ComparedRun, Comparison, Point, open_comparison, summarise
from rsihub.evidence.report import report
from rsihub.evidence.workspace.reader import Workspace
from rsihub.evidence.workspace.summary import Cost
from rsihub.measure import stats
from rsihub.measure.conditions import differences


@attrs.frozen(kw_only=True)
class Entrant:
    method: str
    seed: int
    folder: Path


def method_of(snapshot: Snapshot) -> str:
    """Equal for runs that differ only in their seed, their length and where things lie."""
    document = snapshot.document
    pace = {key: document.get("experiment", {}).get(key) for key in ("parallel", "repairs")}
    models = {
        name: [model["name"], model.get("parameters")]
        for name, model in document.get("models", {}).items()
    }
    return digest([snapshot.operators, document.get("surface"), pace, models])


def snapshots_of(workspace: Workspace) -> list[Snapshot]:
    """The recipes that made its candidates, oldest first."""
    used = (opened.recipe for opened in workspace.standing.opened.values())
    return [workspace.ledger.get(each, Snapshot) for each in dict.fromkeys(used)]


def require_equal(terms: Sequence[tuple[str, Data]]) -> None:
    """Each is a name, and everything that must be the same for it as for the others."""
    (first, wanted), *others = terms
    for name, own in others:
        if changes := list(differences(wanted, own)):
            raise UsageError(
                f"{name} cannot be compared with {first}, as their conditions differ:\n"
                + "".join(f"  {change}\n" for change in changes)
                + "Give them the same tasks, split, seed agent, model and budget. `split_seed` in "
                "[tasks] holds the split while the seed changes."
            )


def terms_of(conditions: Data, seed_files: Data, budget: Data) -> Data:
    caps = {key: float(value) for key, value in budget.items()}
    return {**conditions, "the seed agent": digest(seed_files)[:16], "budget": caps}


def compare_finished(folders: Sequence[Path], output: Path) -> Comparison:
    """Runs of one recipe make one method, which is named after the first of them."""
    entrants, terms, names = [], [], dict[str, str]()
    for folder in folders:
        with Workspace(folder) as workspace:
            status, snapshot = workspace.status(), workspace.snapshot()
            if status.state is not events.RunState.FINISHED or not status.sealed or not snapshot:
                raise UsageError(f"{folder} has no sealed result. Finish it, or leave it out.")
            document = snapshot.document
            seed_files = workspace.repository.files(workspace.created.seed_tree)
            own = terms_of(workspace.created.conditions, seed_files, document.get("budget", {}))
            started = workspace.standing.started
            used = list(dict.fromkeys(map(method_of, snapshots_of(workspace))))
        key = digest([used, started and started.generations])
        name = folder.parent.name if folder.name.startswith("seed-") else folder.name
        names.setdefault(key, str(folder) if name in names.values() else name)
        seed = document.get("experiment", {}).get("seed", 0)
        entrants.append(Entrant(method=names[key], seed=seed, folder=folder))
        terms.append((str(folder), own))
    require_equal(terms)
    for (method, seed), count in Counter((each.method, each.seed) for each in entrants).items():
        if count > 1:
            raise UsageError(
                f"{count} of these are runs of {method} with seed {seed}, which would pass for "
                "independent runs. Keep one of them."
            )
    return read_runs(entrants, output, terms[0][1]["budget"])


def read_runs(entrants: Sequence[Entrant], output: Path, budget: Data) -> Comparison:
    runs, scores = [], {}
    for entrant in entrants:
        run = ComparedRun(
            method=entrant.method,
            seed=entrant.seed,
            workspace=os.path.relpath(entrant.folder, output),
        )
        try:
            workspace = Workspace(entrant.folder)
        except UsageError:
            runs.append(attrs.evolve(run, problem="it has not begun."))
            continue
        with workspace:
            status, found = workspace.status(), report(workspace, roles=False)
            curve = tuple(_curve(workspace))
        run = attrs.evolve(
            run,
            champion=found.champion,
            opened=found.opened,
            trials=found.trials.run,
            usd=found.cost.usd,
            seconds=found.seconds,
            curve=curve,
        )
        if found.sealed and found.state is events.RunState.FINISHED:
            sealed = found.split(Split.SEALED)
            gain = stats.Estimate(mean=found.sealed.mean, interval=found.sealed.interval)
            run = attrs.evolve(
                run, sealed=sealed.champion.score, gain=gain, metric=found.sealed.metric
            )
            scores[run] = {
                row.task: (row.seed or 0.0, row.champion or 0.0) for row in sealed.scores
            }
        else:
            run = attrs.evolve(run, problem=status.message or f"it is {found.state}.")
        runs.append(run)
    return summarise(runs, scores, budget)


def comparison_now(folder: Path) -> Comparison:
    """What `compare` stored there, with any run that had no result then as it is now."""
    stored = open_comparison(folder)
    if stored.complete:
        return stored
    entrants = [
        Entrant(method=run.method, seed=run.seed, folder=folder / run.workspace)
        for run in stored.runs
    ]
    now = read_runs(entrants, folder, stored.budget)
    pairs = zip(stored.runs, now.runs, strict=True)
    is_run_gone = any(new.problem and not old.problem for old, new in pairs)
    return stored if is_run_gone else now


def _curve(workspace: Workspace) -> Iterator[Point]:
    best = None
    for finished in workspace.standing.finished.values():
        best, totals = champion_of(filter(None, (best, finished))), finished.totals
        if best and best.score is not None:
            yield Point(gate=best.score, trials=totals.trials_run, usd=Cost.of(totals).usd)
