"""`rsihub.evaluate`: one agent on any tasks, with any of the recipe's models, k times."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import attrs

from rsihub.archive import layout
from rsihub.archive.events import Looked, Tried
from rsihub.archive.reading import has_run
from rsihub.archive.store import Listener, Store, open_store
from rsihub.archive.stored import write_record
from rsihub.archive.trees import Content
from rsihub.base.codec import digest
from rsihub.base.concurrency import run_to_end
from rsihub.base.errors import UsageError
from rsihub.base.records import SEALED, SEED, TOLERANCE, Split, Task
from rsihub.evidence.measurement import Evaluation
from rsihub.evidence.workspace.reader import Workspace
from rsihub.evidence.workspace.summary import Cost
from rsihub.jobs.places import Place, absolute, default_folder
from rsihub.measure import stats
from rsihub.measure.conditions import (
    agent_conditions,
    conditions_of,
    digest_for_any_k,
    scorer_conditions,
)
from rsihub.measure.opening import open_bench
from rsihub.measure.pairs import Purpose, pairs_of
from rsihub.measure.stops import AtFirstLoss
from rsihub.recipe.document import overlay, read_document
from rsihub.recipe.load import load_recipe
from rsihub.recipe.tasks import read_tasks
from rsihub.search.origin import Exposure, among, exposure_of, files_of
from rsihub.search.preflight import Plan, check_endpoints, prepare, with_agent
from rsihub.slots.table import SLOTS

_MAX_REPETITIONS = 1000


def evaluate(
    source: Place,
    *,
    workspace: Place | None = None,
    candidate: str | None = None,
    agent: Place | None = None,
    split: Split | str | None = None,
    tasks: Place | None = None,
    model: str | None = None,
    k: int = 1,
    threshold: float = 1.0,
    listeners: Sequence[Listener] = (),
) -> Evaluation:
    """Score a `candidate` or an `agent` folder, on a `split` or on other `tasks`, `k` times.

    `source` is a workspace, or a recipe with `workspace` as the run that it bears on. By default
    the agent is that run's champion, or with no run the recipe's seed, and the split is gate.
    `model` names a `[models]` table. The trials are kept apart from the lineage, and the same call
    resumes. Running any sealed task counts as an opening. Raises UsageError before anything is
    spent, and RSIHubError if a trial cannot be scored or the recipe's budget is reached.
    """
    if (candidate and agent) or (split and tasks):
        raise UsageError("Name a candidate or a folder, and a split or other tasks, but not both.")
    if not (1 <= k <= _MAX_REPETITIONS and 0 < threshold <= 1 and split in (None, *Split)):
        raise UsageError(
            f"k must be from 1 to {_MAX_REPETITIONS}, the threshold above 0 and at most 1, and "
            "the split train, gate or sealed."
        )
    path, named = _locate(absolute(source), absolute(workspace) if workspace else None)
    folder = named or default_folder(path)
    other = absolute(tasks) if tasks else None
    # With one repetition in the conditions, a larger k keeps the trials of a smaller one.
    plan = plain_plan(path, (folder, *filter(None, [other])), model=model, repetitions=1)
    plan = with_agent(plan, absolute(agent)) if agent else plan
    name, files, exposure = _subject(plan, folder, candidate, absolute(agent) if agent else None)
    part = Split(split or Split.GATE)
    on, plan = other.name if other else part.value, _narrowed(plan, files, part, other)
    if not (chosen := plan.tasks[part]):
        raise UsageError(f"{path}: the {part} split is empty. Name another with --split.")
    sealed = len(among(exposure.sealed, chosen))
    if sealed and not named and not layout.is_workspace(folder):
        raise UsageError(
            "A look at sealed tasks is counted in the run that it bears on. Name that run with "
            "--workspace; it need not have begun."
        )
    run_to_end(check_endpoints(plan.recipe))
    tree = {path: each.blob for path, each in files.items()}
    # Not by the scorer, so that a mended one finds the answers.
    key = digest([tree, agent_conditions(plan.recipe), on])[:16]
    conditions = digest_for_any_k(plan.conditions)
    look = digest([key, conditions, plan.survey(folder).look()])[:16]
    count_look(folder, Looked(agent=name, evaluation=f"{look}/{k}") if sealed else None)
    with open_store(folder / layout.EVALUATIONS / key, plan.secrets) as store:
        store.listeners += listeners
        purpose = Purpose(payer=SEALED, name=f"{SEED}/evaluate")
        trials = run_to_end(_measure(plan, store, chosen, k, purpose, _regraded(plan, folder)))
        scores: dict[str, tuple[float, ...]] = {task.id: () for task in chosen}
        for trial in trials:
            scores[trial.task] += (trial.score,)
        means, bar = _by_content(chosen, scores, fmean), threshold - TOLERANCE
        result = Evaluation(
            agent=name,
            tree=trials[0].tree,
            on=on,
            model=plan.conditions.get("target.model", {}).get("name"),
            conditions=conditions,
            k=k,
            mean=fmean(means),
            interval=stats.mean_interval(means),
            threshold=threshold,
            pass_at_k=fmean(_by_content(chosen, scores, lambda each: max(each) >= bar)),
            pass_all_k=fmean(_by_content(chosen, scores, lambda each: min(each) >= bar)),
            steps=_steps(store, trials),
            scores=scores,
            seen=len(among(exposure.seen, chosen)),
            sealed=sealed,
            cost=Cost.of(store.history.totals),
            grader=trials[0].grader,
        )
        write_record(store.folder / f"evaluation-{conditions[:16]}.json", result)
    return result


def _locate(source: Path, workspace: Path | None) -> tuple[Path, Path | None]:
    """The recipe, and the workspace if one was named."""
    if not source.is_dir():
        return source, workspace
    if workspace or not has_run(source):
        raise UsageError(
            f"{source} is not a run's workspace or a recipe. For an agent's folder, use "
            f"`rsihub evaluate RECIPE --agent {source.name}`."
        )
    with Workspace(source) as run:
        path = absolute(run.recipe_path() or source)
    if not path.is_file():
        raise UsageError(
            f"The recipe of {source} is no longer at {path}. Name it: `rsihub evaluate RECIPE "
            f"--workspace {source}`."
        )
    return path, source


def plain_plan(
    path: Path, hidden: Sequence[Path], *, model: str | None = None, repetitions: int | None = None
) -> Plan:
    """With no operators. The first of `hidden` is the workspace that it bears on."""
    changes: dict[str, Any] = {"target": {"model": model}} if model else {}
    changes |= {"evaluator": {"repetitions": repetitions}} if repetitions else {}
    # No operator or observer runs here, so none is imported or has to fit.
    document: dict[str, Any] = read_document(path) | {"operators": {}, "observers": []}
    document.pop("compare", None)
    own = load_recipe(path, document)
    if model and own.target.models:
        raise UsageError("--model cannot tell which of target.models to replace. Edit the recipe.")
    recipe = load_recipe(path, overlay(document, changes))
    if model and own.target.model and "mutator" not in own.models:
        # A judge falls back on the agent's model, and must not change along with it.
        models = {**recipe.models, "mutator": own.models[own.target.model]}
        recipe = attrs.evolve(recipe, models=models)
    tasks = attrs.evolve(recipe.tasks, hide=(*recipe.tasks.hide, *hidden))
    recipe = attrs.evolve(recipe, tasks=tasks, operators=dict.fromkeys(SLOTS, ()), plugins=())
    return prepare(recipe, workspace=hidden[0])


def _subject(
    plan: Plan, folder: Path, candidate: str | None, agent: Path | None
) -> tuple[str, Mapping[str, Content], Exposure]:
    """The agent's name and files, and the tasks that its run has met."""
    name, files = agent.name if agent else "seed", plan.seed
    exposure = plan.inherited.exposure if plan.inherited else Exposure()
    if has_run(folder) or candidate not in (None, "seed"):
        with Workspace(folder) as run:
            exposure = exposure_of(run)
            if not agent:
                name = run.id_of(candidate or "champion")
                files = files_of(run, name)
    return name, files, exposure.plus(plan.tasks)


def _narrowed(plan: Plan, files: Mapping[str, Content], split: Split, other: Path | None) -> Plan:
    """A plan whose seed is the agent to score, with the tasks to run in `split`."""
    plan = attrs.evolve(plan, seed=files, inherited=None)
    if other is None:
        return plan
    recipe = plan.recipe
    rows = read_tasks(attrs.evolve(recipe.tasks, path=other))
    tasks = dict.fromkeys(Split, ()) | {split: [attrs.evolve(row, split=split) for _, row in rows]}
    recipe.evaluator.runtime.instance.check(recipe, tasks[split])
    return attrs.evolve(plan, tasks=tasks, conditions=conditions_of(recipe, tasks))


def count_look(folder: Path, look: Looked | None) -> None:
    """Count the opening before anything is run, so that an interrupted look counts too."""
    if look is None and layout.is_workspace(folder):
        return  # A run may be in progress there.
    with open_store(folder) as store:
        if look and store.history.is_steered:
            raise UsageError(f"{folder}: sealed tasks stay shut until `rsihub step --finish`.")
        if look:
            store.append(look)


def _regraded(plan: Plan, folder: Path) -> list[Path]:
    """The run, if it had another scorer. With the same, its answers would tell nothing new."""
    if not has_run(folder):
        return []
    with Workspace(folder) as run:
        is_same = scorer_conditions(plan.recipe).items() <= run.created.conditions.items()
    return [] if is_same else [folder]


async def _measure(
    plan: Plan, store: Store, tasks: Sequence[Task], k: int, purpose: Purpose, others: list[Path]
) -> list[Tried]:
    pairs = pairs_of(store.repository.write({}, plan.seed), tasks, range(k))
    async with open_bench(plan, store, others=others) as (bench, *_):
        trials = (await bench.measure(pairs, purpose, AtFirstLoss())).whole().trials
        bench.void_if_broken(trials)
    return trials


def _by_content(
    tasks: Sequence[Task],
    scores: Mapping[str, Sequence[float]],
    measure: Callable[[Sequence[float]], float],
) -> list[float]:
    """One figure for each task, where copies count once, as in the sealed comparison."""
    copies: dict[str, list[float]] = {}
    for task in tasks:
        copies.setdefault(task.digest, []).append(measure(scores[task.id]))
    return list(map(fmean, copies.values()))


def _steps(store: Store, trials: Iterable[Tried]) -> float | None:
    def turns(trial: Tried) -> int:
        trajectory = store.ledger.get(trial.trajectory, dict[str, Any]) if trial.trajectory else {}
        # An example in the prompt is an agent's turn too, but no call was metered for it.
        return sum("metrics" in step for step in trajectory.get("steps", ()))

    return fmean(map(turns, trials)) or None
