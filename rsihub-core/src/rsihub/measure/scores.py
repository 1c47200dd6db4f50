"""How trials add up to scores."""

from collections.abc import Iterable
from statistics import fmean

from rsihub.archive.events import Tried
from rsihub.base.records import Outcome, Task


def task_means(trials: Iterable[Tried]) -> dict[str, float]:
    return _means((trial.task, trial.score) for trial in trials)


def total_usd(trials: Iterable[Tried]) -> float | None:
    costs = [trial.usd for trial in trials]
    return None if None in costs else sum(filter(None, costs))


def least_means(
    trials: Iterable[Tried], tasks: Iterable[str], repetitions: int
) -> dict[str, float]:
    """For a child on the gate split: each task's mean if every lost trial had scored 0."""
    sums = dict.fromkeys(tasks, 0.0)
    for trial in trials:
        sums[trial.task] += trial.score
    return {task: total / repetitions for task, total in sums.items()}


def _means(scores: Iterable[tuple[str, float]]) -> dict[str, float]:
    groups: dict[str, list[float]] = {}
    for key, score in scores:
        groups.setdefault(key, []).append(score)
    return {key: fmean(group) for key, group in groups.items()}


def is_outdated(trial: Tried, task: Task, revision: int) -> bool:
    """Whether an earlier revision of the scorer graded it. None grades a crash or a container."""
    return trial.revision < revision and trial.outcome is Outcome.FINISHED and not task.folder
