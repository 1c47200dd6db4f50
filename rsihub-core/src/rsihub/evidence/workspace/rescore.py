"""Scoring stored answers again, so that a trial's own score is not taken on trust."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn

import attrs

from rsihub.archive import events
from rsihub.archive.artifacts import TrialDetails
from rsihub.archive.reading import StoredRun
from rsihub.base.errors import UsageError
from rsihub.base.records import Outcome, Score, Task
from rsihub.measure.conditions import scorer_label
from rsihub.recipe.load import load_scorer
from rsihub.recipe.scoring import Grader


@attrs.define
class Rescored:
    trials: int = 0
    outdated: int = 0
    problems: list[str] = attrs.field(factory=list)


async def rescore(
    workspace: StoredRun,
    tasks: list[Task],
    scorer: Grader,
    score: Callable[[Task, str], Awaitable[Score]],
) -> Rescored:
    """The trials of `tasks` since the run last began. An answer is scored once for each task."""
    began = workspace.ledger.last(events.Created)
    trials = list(workspace.ledger.entries(events.Tried, after=began.seq if began else 0))
    values: dict[tuple[str, events.Artifact], float] = {}
    by_id, result = {task.id: task for task in tasks}, Rescored()
    for seq, _, trial in trials:
        if task := by_id.get(trial.task):
            key, is_finished = (task.id, trial.details), trial.outcome is Outcome.FINISHED
            if is_finished and key not in values:
                output = workspace.ledger.get(trial.details, TrialDetails).output
                values[key] = (await score(task, output)).value
            value = values[key] if is_finished else 0
            result.trials += 1
            if math.isclose(value, trial.score):
                continue
            # Only format 1 was graded by an earlier revision of one of our own scorers.
            is_ours = scorer.module.startswith("rsihub.")
            if 1 <= trial.revision < scorer.traits.revision and not (is_ours and trial.answer):
                result.outdated += 1
            else:
                result.problems.append(
                    f"event {seq}: the trial of {task.id} has the score {trial.score:g}, but its "
                    f"stored answer scores {value:g}"
                )
    return result


async def rescore_unaided(workspace: StoredRun) -> Rescored:
    """As far as that needs no program and no model: a stranger's workspace runs nothing."""
    if (scorer := _scorer_of(workspace)) is None:
        return Rescored()
    # Elsewhere, a task with no expected answer is a container's, and was scored in there.
    runtime = workspace.created.conditions["evaluator.runtime"]
    is_local = runtime in ({"use": "sandbox"}, {"use": "unconfined"})
    every = (task for part in workspace.tasks.values() for task in part)
    tasks = [task for task in every if is_local or task.expected is not None]
    try:
        return await rescore(workspace, tasks, scorer, partial(scorer.score, ctx=_Unaided()))
    except _NeedsAid:
        return Rescored()


def _scorer_of(workspace: StoredRun) -> Grader | None:
    if (snapshot := workspace.snapshot()) is None:
        return None
    try:
        plugin = load_scorer(snapshot.document)
    except UsageError:
        return None
    is_same = scorer_label(plugin) == workspace.created.conditions["tasks.scorer"]
    return Grader(plugin.instance) if is_same else None


class _NeedsAid(Exception):
    pass


class _Unaided:
    """A `ScoringContext` that lends nothing."""

    async def chat(self, *_: object, **__: object) -> NoReturn:
        raise _NeedsAid

    run = chat
