"""`rsihub verify --replay`: running stored trials again, outside the workspace."""

import math
import random
import tempfile
from functools import partial
from pathlib import Path

import attrs

from rsihub.archive import events
from rsihub.archive.artifacts import TrialDetails
from rsihub.archive.reading import StoredRun
from rsihub.archive.store import open_store
from rsihub.base.errors import UsageError
from rsihub.base.records import SEALED, SEED, Split, Task
from rsihub.evidence.workspace.audit import Audit, Replay
from rsihub.evidence.workspace.details import renewed_in
from rsihub.evidence.workspace.rescore import rescore
from rsihub.evidence.workspace.summary import Cost
from rsihub.measure import stats
from rsihub.measure.bench import Bench
from rsihub.measure.conditions import differences, scorer_model
from rsihub.measure.opening import open_bench
from rsihub.measure.pairs import Pair, Purpose
from rsihub.measure.scores import is_outdated
from rsihub.measure.stops import AtFirstLoss
from rsihub.recipe.load import load_recipe
from rsihub.recipe.scoring import Grader
from rsihub.search.preflight import Plan, check_endpoints, prepare


async def replay(workspace: StoredRun, audit: Audit, count: int, recipe: Path | None) -> Audit:
    """`audit` with what the recipe's own tasks, scorer and runtime add to it."""
    plan = _plan_for(workspace, recipe)
    await check_endpoints(plan.recipe)
    tasks = {task.id: task for part in (plan.spare, *plan.tasks.values()) for task in part}
    problems = [
        f"the stored task {task.id} is not the recipe's"
        for part in workspace.tasks.values()
        for task in part
        if task.id not in tasks or task != tasks[task.id].portable()
    ]
    if problems:
        return attrs.evolve(audit, ok=False, problems=tuple(problems))
    stored = _sample(workspace, count)
    plan = attrs.evolve(plan, hidden=(*plan.hidden, workspace.folder))
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), plan.secrets) as store:
        store.repository = workspace.repository
        async with open_bench(plan, store) as (bench, *_):
            if not audit.rescored and not scorer_model(plan.recipe):
                rows = [task for task in tasks.values() if not task.folder]
                scorer = Grader(plan.recipe.tasks.scorer.instance)
                grade = partial(bench.runner.score, payer=SEALED)
                rescored = await rescore(workspace, rows, scorer, grade)
                audit = attrs.evolve(audit, rescored=rescored.trials, outdated=rescored.outdated)
                problems = rescored.problems
            if audit.outdated:  # Never with a judge, whose forged scores only a replay can find.
                stored = [await _as_graded_today(bench, workspace, each, tasks) for each in stored]
            scores = await _run_again(bench, stored, tasks)
        cost = Cost.of(store.history.totals)
    commits = reversed(workspace.standing.committed.values())
    names = {each.tree: each.candidate for each in commits}
    differing = [
        f"{trial.split} task {trial.task} of {names[trial.tree]} scored "
        f"{trial.score:g}, and now {score:g}"
        for trial, score in zip(stored, scores, strict=True)
        if not math.isclose(trial.score, score)
    ]
    # A model's answers vary, so there only a lasting difference counts.
    varies = plan.recipe.target.model or scorer_model(plan.recipe)
    if differing and (not varies or _are_apart([trial.score for trial in stored], scores)):
        problems += differing
    result = Replay(trials=len(stored), differing=tuple(differing), cost=cost)
    return attrs.evolve(audit, ok=not problems, problems=tuple(problems), replay=result)


def _plan_for(workspace: StoredRun, recipe: Path | None) -> Plan:
    if recipe is None:
        recipe = workspace.recipe_path() or workspace.folder
        if not recipe.is_file():
            raise UsageError(f"The recipe of {workspace.folder} has moved. Name it with --recipe.")
    plan = prepare(load_recipe(recipe), workspace=workspace.folder)
    if changes := list(differences(workspace.created.conditions, plan.conditions)):
        raise UsageError(
            f"{recipe}: its conditions are not those of {workspace.folder}:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Put them back, or name the run's own recipe with --recipe."
        )
    return plan


def _sample(workspace: StoredRun, count: int) -> list[events.Tried]:
    """Of the certified trials, first the seed's and the champion's. Nobody can foresee which."""
    ledger, first = workspace.ledger, (SEED, workspace.standing.champion)
    ranks: dict[str, tuple[bool, float]] = {}
    for evaluated in _evaluations(workspace):
        for trial in ledger.get(evaluated.trials, list[str]):
            rank = (evaluated.candidate not in first, random.SystemRandom().random())
            ranks[trial] = min(rank, ranks.get(trial, rank))
    return [ledger.trial(each) for each in sorted(ranks, key=ranks.__getitem__)[:count]]


def _evaluations(workspace: StoredRun) -> list[events.Evaluated]:
    """All of them. Of those before a renewal, which ran on other ground, the ones that count."""
    ledger, now = workspace.ledger, workspace.standing
    mark = ledger.last(events.Created, events.Renewed)
    since = ledger.entries(events.Evaluated, after=mark.seq if mark else 0)
    counting = [(name, Split.GATE) for name in renewed_in(workspace)]
    counting += [(name, Split.SEALED) for name in (SEED, now.champion) if name]
    return [
        *(entry.event for entry in since),
        *(now.evaluated[key] for key in counting if key in now.evaluated),
    ]


async def _as_graded_today(
    bench: Bench, workspace: StoredRun, trial: events.Tried, tasks: dict[str, Task]
) -> events.Tried:
    """A score of an earlier revision of the scorer is no measure for a new answer."""
    task, scorer = tasks[trial.task], Grader(bench.runner.recipe.tasks.scorer.instance)
    if not is_outdated(trial, task, scorer.traits.revision):
        return trial
    output = workspace.ledger.get(trial.details, TrialDetails).output
    return attrs.evolve(trial, score=(await bench.runner.score(task, output, SEALED)).value)


async def _run_again(
    bench: Bench, stored: list[events.Tried], tasks: dict[str, Task]
) -> list[float]:
    # Each has a repetition of its own, as two of them may differ only in their draws.
    pairs = [Pair(trial.tree, tasks[trial.task], number) for number, trial in enumerate(stored)]
    measured = await bench.measure(pairs, Purpose(payer=SEALED, name="replay"), AtFirstLoss())
    return [trial.score for trial in measured.whole().trials]


def _are_apart(before: list[float], after: list[float]) -> bool:
    """Whether most scores flipped, or they moved one way, by more than chance explains."""
    changed = [float(abs(old - new) > 0.5) for old, new in zip(before, after, strict=True)]
    most_changed = stats.paired([0.5] * len(changed), changed).verdict == "improved"
    return most_changed or stats.paired(before, after, 0.99).verdict != "inconclusive"
