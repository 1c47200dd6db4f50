"""A workspace that is open for writing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from rsihub.archive import layout
from rsihub.archive.events import (
    Committed,
    Created,
    Evaluated,
    Event,
    Finished,
    Looked,
    Opened,
    Ran,
    Requested,
    Stopped,
    Unsealed,
)
from rsihub.archive.history import History, Standing
from rsihub.archive.ledger import Entry, Ledger, blanked
from rsihub.archive.repository import Repository
from rsihub.base.errors import FatalError, RSIHubError, remedy_for

Listener: TypeAlias = Callable[[Entry[Event]], None]

_INTERIM = (Opened, Committed, Requested, Ran, Evaluated)
"""They do not wait for the disk. The step or the trial that they belong to does."""


class Store:
    def __init__(self, folder: Path, ledger: Ledger, secrets: Sequence[str]) -> None:
        self.folder = folder
        self.ledger = ledger
        self.secrets = secrets
        self.listeners: list[Listener] = []
        self._standing = Standing()
        if (head := layout.read_head(folder)) and not ledger.holds(head):
            raise FatalError(
                f"{folder}: the ledger has lost its latest events. Restore the whole workspace "
                f"from a copy, or delete {layout.HEAD} to go on without them."
            )
        if ledger.last() is None:
            self.repository = Repository.create(folder / layout.REPOSITORY)
            (folder / ".gitignore").write_text("*\n", encoding="utf-8")
            return
        if created := ledger.last(Created):
            layout.require_format(folder, created.event.format)
        if (broken := ledger.broken_link()) is not None:
            raise FatalError(
                f"{folder}: the ledger was altered at event {broken}, so its scores cannot be "
                "trusted. Restore the workspace from a copy, or start a new one."
            )
        self.repository = Repository(folder / layout.REPOSITORY)
        ledger.append_pending()

    @cached_property
    def history(self) -> History:
        """Kept current. Its first use reads every event."""
        return History(self.ledger).catch_up(self.ledger)

    def standing(self) -> Standing:
        return self._standing.catch_up(self.ledger)

    def append(self, *events: Event, settles: str | None = None) -> None:
        """All or none of them, stored before anything learns of one."""
        history = self.history  # Before the write, or its first use would take these in twice.
        sync = not all(isinstance(event, _INTERIM) for event in events)
        entries = self.ledger.append(*events, settles=settles, sync=sync)
        if isinstance(events[0], Finished | Looked | Unsealed | Stopped):
            layout.write_head(self.folder, self.ledger.head())
        for entry in entries:
            history.apply(entry)
            for listener in self.listeners:
                listener(entry)


@contextmanager
def open_store(folder: Path, secrets: Sequence[str] = ()) -> Iterator[Store]:
    """`secrets` are blanked wherever they would be stored, and in the errors that pass out."""
    try:
        with (
            layout.claim(folder),
            closing(Ledger(folder / layout.LEDGER, write=True, secrets=secrets)) as ledger,
        ):
            yield Store(folder, ledger, secrets)
    except OSError as error:
        raise FatalError(f"{error}. {remedy_for(error)}") from error
    except RSIHubError as error:
        error.args = (blanked(str(error), secrets),)
        error.notes[:] = [blanked(note, secrets) for note in error.notes]
        raise
