"""Writing a task set without its faulty tasks."""

import json
import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from rsihub import Task, UsageError
from rsihub.builtin.tables.source import TableSource, sheet_of
from rsihub.tasks import Tasks, source_of


def require_writable(place: Path, table: Tasks, tasks: Sequence[Task]) -> None:
    if not (tasks[0].folder or isinstance(source_of(table), TableSource)):
        raise UsageError(
            f"{table.path} is read by a task source of its own, so it cannot be written again. "
            "Leave out --write: --json lists the tasks to keep."
        )
    if os.path.lexists(place):
        raise UsageError(f"{place} exists, and --write never overwrites. Name another.")
    if place.resolve().is_relative_to(table.path.resolve()):
        raise UsageError(f"{place} is inside the task set. Name a place beside it.")
    if table.files and place.parent.resolve() != table.path.parent.resolve():
        raise UsageError(f"The tasks' files are named from {table.path.parent}. Write it there.")
    if table.path.is_file() and place.suffix != ".jsonl":
        raise UsageError(f"A table is written as JSON Lines. Name {place.with_suffix('.jsonl')}.")


def write_cleaned(place: Path, table: Tasks, tasks: Sequence[Task], kept: Collection[str]) -> None:
    """`tasks` are those of `table.path`, in its order. Every column, and every id, is kept."""
    try:
        if table.path.is_dir():
            place.mkdir(parents=True)
            for task in tasks:
                if task.folder and task.id in kept:
                    shutil.copytree(task.folder, place / task.folder.name, symlinks=True)
            return
        sheet = sheet_of(table)
        place.parent.mkdir(parents=True, exist_ok=True)
        with place.open("x", encoding="utf-8") as file:
            for task, row in zip(tasks, sheet.rows, strict=True):
                if task.id in kept:
                    file.write(json.dumps({**row, sheet.column("id") or "id": task.id}) + "\n")
    except OSError as error:
        raise UsageError(f"Cannot write {place}: {error}. Name another place.") from None
