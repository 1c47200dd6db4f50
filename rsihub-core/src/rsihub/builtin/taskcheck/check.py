"""`rsihub.check_tasks`: every check on a recipe's task set, and the cleaned set."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

import attrs

from rsihub import RSIHubError, Task, UsageError
from rsihub.bench import load_recipe
from rsihub.builtin.taskcheck import meaning as embeddings
from rsihub.builtin.taskcheck.cleaned import require_writable, write_cleaned
from rsihub.builtin.taskcheck.repeats import Kind, Screen, find_repeats, similar_texts
from rsihub.builtin.taskcheck.report import INTERRUPTED, TaskCheck
from rsihub.builtin.taskcheck.running import Checks
from rsihub.runtime import Recipe, Tasks, run_to_end
from rsihub.tasks import Grader, divide, read_sealed, read_tasks

Place: TypeAlias = str | os.PathLike[str]


def check_tasks(
    recipe: Place,
    *,
    against: Sequence[Place] = (),
    similarity: float = 0.8,
    meaning: bool = False,
    cosine: float = 0.9,
    embedding_model: str = embeddings.DEFAULT_MODEL,
    repeats: int = 3,
    review: bool = False,
    pass_rates: int = 0,
    keep: tuple[float, float] | None = None,
    write: Place | None = None,
) -> TaskCheck:
    """The arguments are the options of `rsihub tasks check`. Raises UsageError.

    Once it has results, an error or Ctrl-C returns them, with `stopped` set. The same call
    then goes on from there.
    """
    if not (0 < similarity <= 1 and 0 < cosine <= 1 and repeats >= 0 and pass_rates >= 0):
        raise UsageError("A similarity lies above 0 and up to 1, and a count is not negative.")
    if keep and not (pass_rates and 0 <= keep[0] <= keep[1] <= 1):
        raise UsageError("--keep takes two rates from 0 to 1, the lower first, and --pass-rates K.")
    loaded = load_recipe(Path(recipe))
    if review and not loaded.operator_model:
        raise UsageError(f"{recipe}: --review calls a model. Add a [models.mutator] table.")
    own, sealed = _read(loaded)
    if write:
        require_writable(Path(write), loaded.tasks, own)
    benchmark = [task for path in against for task in _read_benchmark(loaded.tasks, Path(path))]
    screens: dict[Kind, Screen] = {"near_duplicate": partial(similar_texts, threshold=similarity)}
    if meaning:
        screens["same_meaning"] = partial(
            embeddings.Embedder(embedding_model).similar, threshold=cosine
        )
    faults = find_repeats([*own, *sealed], benchmark, screens)
    folder = loaded.path.parent / "runs" / f"{loaded.path.stem}-task-check"
    found = Checks(loaded, [*own, *sealed], faults, folder)
    stopped = None
    try:
        run_to_end(found.run(repeats, review, pass_rates))
    except (RSIHubError, KeyboardInterrupt) as error:
        if not found.results:
            raise
        stopped = str(error) or INTERRUPTED
    low, high = keep or (0, 1)
    dropped = {fault.task for fault in found.faults}
    dropped |= {task for task, rate in found.rates.items() if not low <= rate <= high}
    kept = () if stopped else tuple(task.id for task in own if task.id not in dropped)
    if not stopped:
        if write:
            write_cleaned(Path(write), loaded.tasks, own, set(kept))
        # Only now, so that a write that fails loses nothing that was paid for.
        shutil.rmtree(folder, ignore_errors=True)
        with suppress(OSError):
            folder.parent.rmdir()
    order = {task.id: index for index, task in enumerate(found.tasks)}
    return TaskCheck(
        tasks=len(found.tasks),
        faults=tuple(sorted(found.faults, key=lambda fault: order[fault.task])),
        pass_rates=found.rates,
        notes=tuple(found.notes),
        kept=kept,
        usd=found.usd,
        stopped=stopped,
    )


@attrs.frozen
class _Uncritical:
    """Stands in for the scorer while tasks are read, so that a bad one is a fault and no error."""

    needs_expected: bool

    def score(self, task: Task, output: str) -> None:
        raise NotImplementedError


def _uncritical(table: Tasks, needs_expected: bool) -> Tasks:
    return attrs.evolve(
        table, scorer=attrs.evolve(table.scorer, instance=_Uncritical(needs_expected))
    )


def _read(recipe: Recipe) -> tuple[list[Task], list[Task]]:
    """The tasks of `path` and those of `sealed`, each with the split that a run would give it."""
    table = _uncritical(recipe.tasks, Grader(recipe.tasks.scorer.instance).traits.needs_expected)
    placed = read_tasks(table)
    own = [task for _, task in placed]
    if table.split:
        parts = divide(table, placed, recipe.experiment.seed, recipe.needs_gate)
        drawn = {task.id: task for part in parts.values() for task in part}
        own = [drawn.get(task.id, task) for task in own]
    return own, [task for _, task in read_sealed(table, placed)]


def _read_benchmark(table: Tasks, path: Path) -> list[Task]:
    if not path.exists():
        raise UsageError(f"--against: {path} does not exist. Check the path.")
    scorer = attrs.evolve(table.scorer, name="exact")  # Container tasks allow no other name.
    plain = attrs.evolve(table, path=path, expected="expected", split={}, sheet=None, scorer=scorer)
    return [task for _, task in read_tasks(_uncritical(plain, needs_expected=False))]
