"""What a check has found of each task, kept so that one that was stopped can go on."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from rsihub import Task, digest
from rsihub.builtin.taskcheck.report import Fault

Work: TypeAlias = Callable[[Task], Awaitable[list[Fault] | None]]


def journalled(work: Work, path: Path, conditions: str) -> Work:
    """`work`, but for the tasks that the file at `path` has under these `conditions`."""
    known: dict[str, list[dict[str, Any]]] = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):  # A kill may have left half a line.
            known.update(json.loads(line))

    async def examine(task: Task) -> list[Fault] | None:
        if (key := digest([conditions, task.digest])) in known:
            found = (Fault(**each) for each in known[key])
            return [attrs.evolve(each, task=task.id, split=task.split) for each in found]
        if (faults := await work(task)) is not None:
            with path.open("a", encoding="utf-8") as file:
                file.write(f"\n{json.dumps({key: list(map(attrs.asdict, faults))})}")
        return faults

    return examine
