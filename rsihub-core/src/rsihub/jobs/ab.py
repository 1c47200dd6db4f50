"""`rsihub.ab`: whether B is better than A, with no search."""

import random
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import attrs

from rsihub.archive.checkout import Checkout
from rsihub.archive.events import Looked, Schedule
from rsihub.archive.reading import StoredRun, has_run
from rsihub.archive.revisions import Revision
from rsihub.archive.store import Listener, Store, open_store
from rsihub.archive.stored import write_record
from rsihub.archive.trees import Content
from rsihub.base.codec import digest
from rsihub.base.concurrency import run_to_end
from rsihub.base.errors import BudgetExhausted, UsageError
from rsihub.base.records import Split, Task
from rsihub.evidence.ab import AB, RESULT
from rsihub.jobs.evaluate import count_look, plain_plan
from rsihub.jobs.places import Place, absolute, default_folder
from rsihub.measure.duel import Duel
from rsihub.measure.opening import open_bench
from rsihub.measure.sequence import Conclusion, looks_of
from rsihub.measure.sides import Scoreboard, distinct
from rsihub.search.origin import among, exposure_of, files_of
from rsihub.search.preflight import Plan, check_endpoints, with_agent
from rsihub.search.sealed import chance_of

MARGIN = 0.02


def ab(
    a: Place,
    b: Place,
    *,
    recipe: Place,
    require: Literal["improved", "not-worse"] | None = None,
    margin: float | None = None,
    split: Split | Literal["all"] | str = Split.SEALED,
    listeners: Sequence[Listener] = (),
) -> AB:
    """Each is an agent's folder, a git revision of `target.path`, or a workspace (its champion).

    Both run afresh, interleaved, until the answer is settled or out of reach. `not-worse` is met
    once a loss of more than `margin`, by default 0.02, is ruled out. The result is kept in
    `runs/NAME-ab` beside the recipe, and an interrupted call resumes. Raises UsageError before
    anything is spent.
    """
    if require not in (None, "improved", "not-worse") or split not in ("all", *Split):
        raise UsageError('Require "improved" or "not-worse", on train, gate, sealed or all.')
    if margin is not None and not (require == "not-worse" and 0 <= margin < 1):
        raise UsageError('A margin goes with "not-worse", and lies from 0 to 1, such as 0.02.')
    if "" in (a, b):
        raise UsageError("A or B is empty. Name a folder, a git revision or a workspace for each.")
    path = absolute(recipe)
    runs = [absolute(each) for each in (b, a) if has_run(Path(each))]
    shelf = default_folder(path, "-ab")
    plan = plain_plan(path, hidden=(*runs, shelf))
    files = [_files(plan, each) for each in (a, b)]
    tasks, schedule = _design(plan, split, runs)
    bar = -(MARGIN if margin is None else margin) if require == "not-worse" else 0.0
    blobs = [{name: content.blob for name, content in each.items()} for each in files]
    folder = _unfinished(shelf, digest([blobs, plan.conditions, split, bar])[:8])
    chances = []
    if blobs[0] != blobs[1]:
        run_to_end(check_endpoints(plan.recipe))
        chances = [_take_chance(run, folder.name) for run in runs]
    schedule = attrs.evolve(schedule, bar=bar, chance=max(chances, default=1))
    with open_store(folder, plan.secrets) as store:
        store.listeners += listeners
        trees = (store.repository.write({}, files[0]), store.repository.write({}, files[1]))
        found = None
        if trees[0] != trees[1]:
            found = run_to_end(_compare(plan, store, trees, tasks, schedule, f"A ({a})"))
        result = AB.of((str(a), str(b)), found, schedule, require, store.history)
        write_record(folder / RESULT, result)
    return result


def _take_chance(workspace: Path, name: str) -> int:
    """Count the look, once however often it resumes, and say which chance it is."""
    count_look(workspace, Looked(agent=f"ab {name}", evaluation=name))
    with StoredRun(workspace) as run:
        return chance_of(run.standing)


async def _compare(
    plan: Plan, store: Store, trees: tuple[str, str], tasks: list[Task], schedule: Schedule, a: str
) -> tuple[Scoreboard, Conclusion]:
    lot = f"{plan.recipe.experiment.seed}/{store.folder.name}"
    own = tasks[: schedule.size], tasks[schedule.size :]
    in_order = [task for part in own for task in random.Random(lot).sample(part, len(part))]
    async with open_bench(plan, store, seed_tree=trees[0]) as (bench, *_):
        duel = Duel(bench, trees, in_order, name="ab", lot=lot, untried=a)
        try:
            conclusion = await duel.run(schedule)
        except BudgetExhausted as error:
            rows, repetitions = looks_of(schedule)[0]
            left = 2 * rows * repetitions - len(store.history.trials)
            raise BudgetExhausted(
                f"{plan.recipe.path}: {error} before there was a result. "
                f"{bench.budget.needed_for(max(2, left))}"
            ) from None
    return duel.board, conclusion


def _design(plan: Plan, split: str, runs: Sequence[Path]) -> tuple[list[Task], Schedule]:
    """The split's distinct tasks, then the spare ones. None may have been seen by either run."""
    own = [task for part, tasks in plan.tasks.items() if split in (part, "all") for task in tasks]
    spare = plan.spare if split in (Split.SEALED, "all") else ()
    for folder in runs:
        with StoredRun(folder) as run:
            seen = {task.id for task in among(exposure_of(run).seen, [*own, *spare])}
            if shown := [task.id for task in own if task.id in seen]:
                raise UsageError(
                    f"The search in {folder} saw {len(shown)} of these tasks, such as "
                    f'"{shown[0]}", so they could prove nothing. Use its sealed split.'
                )
            spare = [task for task in spare if task.id not in seen]
    if not own:
        raise UsageError(f"{plan.recipe.path}: the {split} split is empty. Name another.")
    schedule = attrs.evolve(plan, tasks={Split.SEALED: own}, spare=spare).schedule()
    return distinct([*own, *spare])[: schedule.rows], schedule


def _files(plan: Plan, side: Place) -> Mapping[str, Content]:
    folder, target = absolute(side), plan.recipe.target
    if has_run(folder):
        with StoredRun(folder) as run:
            return files_of(run, "champion")
    if folder.is_dir():
        own = with_agent(plan, folder)
        if extra := set(own.recipe.target.read) - set(target.read):
            raise UsageError(
                f"{min(extra)} would not reach a trial: both agents get what is installed in "
                f"{target.path}. Move it away, or install with [target] setup."
            )
        return own.seed
    revision = Revision(target.path, str(side), without=plan.hidden)
    with tempfile.TemporaryDirectory() as copy:
        Checkout(Path(copy), revision).restore(revision.files(""))
        return with_agent(plan, Path(copy), list(revision.files(""))).seed


def _unfinished(shelf: Path, key: str) -> Path:
    """A new folder for each try, so that nothing is reused but from one that was interrupted."""
    number = 1
    while (shelf / f"{key}-{number}" / RESULT).exists():
        number += 1
    return shelf / f"{key}-{number}"
