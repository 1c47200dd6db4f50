"""A workspace that is open for reading, also while a run writes it."""

import threading
from collections.abc import Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rsihub.archive import events, layout
from rsihub.archive.artifacts import Snapshot
from rsihub.archive.history import History, Standing
from rsihub.archive.ledger import Ledger
from rsihub.base.errors import UsageError
from rsihub.base.records import SEED, Split, Task

if TYPE_CHECKING:
    from rsihub.archive.repository import Repository


class StoredRun:
    """It is always current. A `candidate` is an id, `seed` or `champion`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / layout.LEDGER).is_file():
            raise UsageError(f"{folder} is not a workspace. Name the folder that a run wrote.")
        self.ledger = Ledger(folder / layout.LEDGER)
        created = self.ledger.last(events.Created) if self.ledger.has_tables() else None
        if created is None:
            raise UsageError(f"{folder} has no run yet. Start one with `rsihub run`.")
        self.created = created.event
        layout.require_format(folder, self.created.format)
        self._drawn = 0
        self._standing, self._folding = Standing(), threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the ledger now, and not only when this object is dropped."""
        self.ledger.close()

    @property
    def standing(self) -> Standing:
        with self._folding:
            return self._standing.catch_up(self.ledger)

    def history(self) -> History:
        """It reads every event."""
        return History(self.ledger).catch_up(self.ledger)

    @cached_property
    def repository(self) -> "Repository":
        from rsihub.archive.repository import Repository

        return Repository(self.folder / layout.REPOSITORY)

    @property
    def tasks(self) -> Mapping[Split, list[Task]]:
        """Sealed has the unused rows that a comparison has drawn on, after its own."""
        tasks = self._first_tasks
        for artifact in self.standing.drawn[self._drawn :]:
            tasks[Split.SEALED] += self.ledger.get(artifact, list[Task])
            self._drawn += 1
        return tasks

    @cached_property
    def _first_tasks(self) -> dict[Split, list[Task]]:
        return self.ledger.get(self.created.tasks, dict[Split, list[Task]])

    def snapshot(self) -> Snapshot | None:
        """The latest recipe."""
        started = self.standing.started
        return self.ledger.get(started.recipe, Snapshot) if started else None

    def recipe_path(self) -> Path | None:
        """Where the latest recipe lay."""
        started = self.standing.started
        return self.folder / started.recipe_path if started else None

    def id_of(self, candidate: str) -> str:
        standing = self.standing
        name = {"seed": SEED, "champion": standing.champion}.get(candidate, candidate)
        if name is None:
            raise UsageError(f"{self.folder} has no champion yet. Let the run go on.")
        if name not in standing.opened:
            raise UsageError(f'{self.folder} has no candidate "{name}". `rsihub log` lists them.')
        return name

    def tree(self, candidate: str) -> str:
        name = self.id_of(candidate)
        found = self._standing.finished.get(name) or self._standing.committed.get(name)
        if found is None or found.tree is None:
            raise UsageError(f"{name} has no files: no edit of its passed the surface check.")
        return found.tree

    def certified_trials(self, candidate: str, split: Split) -> list[events.Tried] | None:
        """Those of its latest evaluation there, if it had one."""
        if (evaluated := self.standing.evaluated.get((candidate, split))) is None:
            return None
        return list(map(self.ledger.trial, self.ledger.get(evaluated.trials, list[str])))

    def openings(self, *, inherited: bool = True) -> int:
        """How often the sealed split was opened: by the run, by `evaluate`, and at its origin."""
        standing, origin = self.standing, self.created.origin if inherited else None
        return standing.openings + len(standing.looks) + (origin.opened if origin else 0)


def has_run(folder: Path) -> bool:
    """Whether a run has begun there."""
    if not (folder / layout.LEDGER).is_file():
        return False
    with closing(Ledger(folder / layout.LEDGER)) as ledger:
        return ledger.has_tables() and ledger.last(events.Created) is not None
