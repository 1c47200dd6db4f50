"""From a recipe's `[tasks]` table to checked splits."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import attrs

from rsihub.base import plugins
from rsihub.base.errors import RSIHubError, UsageError
from rsihub.base.records import Split, Task
from rsihub.recipe.model import Tasks
from rsihub.recipe.problems import refuse
from rsihub.recipe.scoring import Grader
from rsihub.recipe.splits import declared_splits, question, seeded_splits


class TaskSource(Protocol):
    """An `rsihub.tasks` plugin: a class that takes no arguments."""

    def accepts(self, path: Path) -> bool:
        """Whether this source reads `path`, which exists."""

    def read(self, table: Tasks) -> list[Task]:
        """Every task, with the split that the set itself gives it, if any. Raises UsageError."""


@runtime_checkable
class Placing(Protocol):
    """What a task source may add, for messages that say where."""

    suffixes: Sequence[str]
    """Of the files that it reads."""

    def read_with_places(self, table: Tasks) -> list[tuple[str, Task]]:
        """Like `read`, each task after its place in the file, such as `line 7`."""


class Draw(NamedTuple):
    splits: Mapping[Split, tuple[Task, ...]]
    spare: tuple[Task, ...] = ()
    """The rows that no split has. The sealed comparison may draw on them."""


def load_tasks(table: Tasks, *, seed: int) -> Mapping[Split, tuple[Task, ...]]:
    """All three splits, none empty. Raises UsageError with the file, the place and the remedy."""
    return draw_tasks(table, seed=seed).splits


def draw_tasks(table: Tasks, *, seed: int, needs_gate: bool = True, **how: Any) -> Draw:
    """Like `load_tasks`. `how` is for `seeded_splits`."""
    used = placed = read_tasks(table)
    if table.split is not None:
        parts = divide(table, placed, seed, needs_gate, **how)
        if table.sealed is None:
            taken = {question(task) for part in parts.values() for task in part}
            spare = (task for _, task in placed if question(task) not in taken)
            return Draw(parts, tuple(attrs.evolve(task, split=Split.SEALED) for task in spare))
        places = {task.id: place for place, task in placed}
        used = [(places[task.id], task) for part in parts.values() for task in part]
    return Draw(declared_splits(table.path, used, read_sealed(table, placed), needs_gate))


def divide(
    table: Tasks, placed: Sequence[tuple[str, Task]], seed: int, needs_gate: bool = True, **how: Any
) -> dict[Split, tuple[Task, ...]]:
    """The draw that `table.split` asks for."""
    assert table.split is not None
    if table.sealed and Split.SEALED in table.split:
        raise UsageError(
            f"{table.sealed} is the whole sealed split. Remove `sealed` from `split` in [tasks]."
        )
    lot = seed if table.split_seed is None else table.split_seed
    parts = [split for split in Split if not (table.sealed and split is Split.SEALED)]
    drawn = [
        each for each in parts if needs_gate or each is not Split.GATE or table.split.get(each)
    ]
    shares = {split: share for split, share in table.split.items() if share or split in drawn}
    dealt = seeded_splits(table.path, [task for _, task in placed], shares, lot, drawn, **how)
    return {split: dealt.get(split, ()) for split in parts}


def read_sealed(table: Tasks, own: Sequence[tuple[str, Task]]) -> list[tuple[str, Task]]:
    """The tasks of `table.sealed`, if it is set. Where ids clash with `own`, all get a prefix."""
    if table.sealed is None:
        return []
    if not table.sealed.exists():
        raise UsageError(f"{table.sealed} does not exist. Correct `sealed` in [tasks].")
    remedy = f"{table.sealed} is the whole sealed split. Write train or gate."
    refuse(table.path, [(place, remedy) for place, task in own if task.split is Split.SEALED])
    placed = read_tasks(attrs.evolve(table, path=table.sealed, split={}))
    if bool(placed[0][1].folder) != bool(own[0][1].folder):
        raise UsageError(
            f"{table.sealed} and {table.path} must both be tables, or both container tasks."
        )
    clash = {task.id for _, task in own} & {task.id for _, task in placed}
    prefix = "sealed:" if clash else ""
    return [
        (f"{place} of {table.sealed}", attrs.evolve(task, id=prefix + task.id, split=Split.SEALED))
        for place, task in placed
    ]


def read_tasks(table: Tasks) -> list[tuple[str, Task]]:
    """Every task, after its place in the file. Raises UsageError."""
    source = source_of(table)
    if isinstance(source, Placing):
        placed = source.read_with_places(table)
    else:
        placed = [(str(task.folder or f'task "{task.id}"'), task) for task in _read(source, table)]
    if not placed:
        raise UsageError(f"{table.path} has no tasks. Add at least one for each split.")
    scorer = Grader(table.scorer.instance)
    checked = ((place, scorer.check(task)) for place, task in placed if not task.folder)
    refuse(table.path, [(place, problem) for place, problem in checked if problem])
    _check_ids(table.path, placed)
    return placed


def _read(source: TaskSource, table: Tasks) -> list[Task]:
    who = f"{table.path}: the task source {type(source).__name__}"
    try:
        tasks = list(source.read(table))
    except RSIHubError:
        raise
    except Exception as error:
        raise UsageError(f"{who} failed with {error!r}. Mend it, or the file.") from None
    for task in tasks:
        is_task = isinstance(task, Task) and isinstance(task.expected, str | None)
        if not (is_task and isinstance(task.id, str) and isinstance(task.input, str)):
            raise UsageError(f"{who} gave {task!r:.200}. It must give rsihub.Task, holding texts.")
    try:
        return [attrs.evolve(task, split=task.split and Split(task.split)) for task in tasks]
    except ValueError as error:
        raise UsageError(f"{who}: {error}. Give train, gate or sealed.") from None


def _sources(table: Tasks) -> Iterator[TaskSource]:
    """The user's own, then the core's, so that the usual case imports no other plugin."""
    yield from (each.instance for each in table.local_sources)
    entries = (plugins.find("tasks", name) for name in plugins.installed("tasks"))
    for entry in sorted(entries, key=lambda each: not plugins.is_core(each)):
        yield plugins.load(entry)()


def source_of(table: Tasks) -> TaskSource:
    """The one that reads `table.path`. Raises UsageError."""
    path, suffixes = table.path, list[str]()
    if not path.exists():
        raise UsageError(f"{path} does not exist. Correct `path` in [tasks].")
    for source in [table.source.instance] if table.source else _sources(table):
        if table.source or source.accepts(path):
            return source
        suffixes += source.suffixes if isinstance(source, Placing) else ()
    if path.is_dir():
        raise UsageError(
            f"{path} is a folder that no installed task source reads. A folder of container "
            "tasks needs rsihub-harbor. For a table, name the file in `path` in [tasks]."
        )
    raise UsageError(f"{path} is not a task table. Save it as one of {', '.join(suffixes)}.")


def _check_ids(path: Path, placed: list[tuple[str, Task]]) -> None:
    first: dict[str, str] = {}
    problems = []
    for place, task in placed:
        if task.id in first:
            remedy = "Give each task its own id."
            problems.append((place, f'the id "{task.id}" is also at {first[task.id]}. {remedy}'))
        first.setdefault(task.id, place)
    refuse(path, problems)
