"""The hash-chained events and the artifacts, in one SQLite file."""

import heapq
import sqlite3
import time
import weakref
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import attrs

from rsihub.archive.artifacts import TrialDetails
from rsihub.archive.events import KINDS, Artifact, Called, Created, Event, Ran, Tried, Voided
from rsihub.base import codec
from rsihub.base.errors import DISK_REMEDY, FatalError

T = TypeVar("T")
E = TypeVar("E", bound=Event)

BLANK = "[secret]"

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS events (
    seq INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    kind TEXT NOT NULL,
    candidate TEXT,
    body TEXT NOT NULL,
    hash TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS events_by_kind ON events (kind);
CREATE INDEX IF NOT EXISTS events_by_candidate ON events (candidate, kind);
CREATE INDEX IF NOT EXISTS trials_by_id ON events (json_extract(body, '$.id')) WHERE kind = 'Tried';
CREATE INDEX IF NOT EXISTS trials_by_tree
    ON events (json_extract(body, '$.tree'), json_extract(body, '$.split')) WHERE kind = 'Tried';
CREATE INDEX IF NOT EXISTS answers ON events (json_extract(body, '$.key')) WHERE kind = 'Ran';
CREATE TABLE IF NOT EXISTS pending (key TEXT PRIMARY KEY, time REAL, kind TEXT, body TEXT);
CREATE TABLE IF NOT EXISTS artifacts (hash TEXT PRIMARY KEY, content BLOB NOT NULL);
"""


def blanked(text: str, secrets: Sequence[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, BLANK)
    return text


class Entry(NamedTuple, Generic[E]):
    seq: int
    time: float
    event: E


class Row(NamedTuple):
    """An event as it is stored."""

    seq: int
    time: float
    kind: str
    candidate: str | None
    body: str

    def chained_to(self, previous: str) -> str:
        return codec.digest([previous, *self])


class Sum(NamedTuple):
    """Of the events that agree in `keys`."""

    keys: Sequence[Any]
    events: int
    totals: Mapping[str, float]
    missing: Mapping[str, int]
    """By field, how many of them have no value."""


class Ledger:
    """Failures of the disk or of the file raise FatalError. After one, nothing more is written."""

    def __init__(self, path: Path, *, write: bool = False, secrets: Sequence[str] = ()) -> None:
        self._path = path
        self._write = write
        self._secrets = [codec.dumps(secret)[1:-1] for secret in secrets]
        self._failure: FatalError | None = None
        self._seq, self._head = 0, ""
        self._syncs = True
        self._unwritten: dict[Artifact, bytes] = {}
        with self._guard():
            uri = f"{path.absolute().as_uri()}?mode={'rwc' if write else 'ro'}"
            self._db = sqlite3.connect(uri, uri=True, timeout=30, check_same_thread=False)
            # Scripts keep what `rsihub.run` returns, and seldom close it.
            weakref.finalize(self, self._db.close).atexit = False
            if write:
                self._db.executescript(_SCHEMA)
                last = self._db.execute("SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1")
                if found := last.fetchone():
                    self._seq, self._head = found

    def close(self) -> None:
        if self._write:
            # One plain file can be copied, and read from a read-only disk. A reader may hold it up.
            with suppress(sqlite3.Error):
                self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE;")
        self._db.close()

    def append(
        self,
        *events: Event,
        settles: str | None = None,
        moment: float | None = None,
        sync: bool = True,
    ) -> list[Entry[Event]]:
        """All or none, with the artifacts that were put before, less the pending event `settles`.

        Without `sync` they outlive a kill, and a power cut only once a later write has it.
        """
        texts = list(map(self._text, events))
        with self._transaction(sync):
            if settles:
                self._db.execute("DELETE FROM pending WHERE key = ?", (settles,))
            return [self._insert(*each, moment) for each in zip(events, texts, strict=True)]

    def _insert(self, event: Event, text: str, moment: float | None) -> Entry[Event]:
        subject = event.call if isinstance(event, Called) else event
        candidate = getattr(subject, "candidate", None)
        row = Row(self._seq + 1, moment or time.time(), type(event).__name__, candidate, text)
        head = row.chained_to(self._head)
        self._db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", (*row, head))
        self._seq, self._head = row.seq, head
        # Listeners print what they are given, so they get no secret either.
        return Entry(row.seq, row.time, codec.loads(text, type(event)) if BLANK in text else event)

    def set_pending(self, key: str, event: Event | None) -> None:
        """Leave, replace or withdraw the event that stands if this process is killed.

        It does not wait for the disk, so a power cut may lose it.
        """
        with self._transaction(sync=False):
            if event:
                row = (key, time.time(), type(event).__name__, self._text(event))
                self._db.execute("REPLACE INTO pending VALUES (?, ?, ?, ?)", row)
            else:
                self._db.execute("DELETE FROM pending WHERE key = ?", (key,))

    @contextmanager
    def _transaction(self, sync: bool) -> Iterator[None]:
        with self._guard():
            if sync != self._syncs:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncs = sync
            with self._db:
                self._db.executemany(
                    "INSERT OR IGNORE INTO artifacts VALUES (?, ?)", self._unwritten.items()
                )
                yield
            self._unwritten.clear()

    def append_pending(self) -> None:
        """Append what a killed process left, dated to its last known moment."""
        times = "SELECT time FROM pending UNION SELECT time FROM events WHERE seq = ?"
        with self._guard():
            left = self._db.execute("SELECT key, kind, body FROM pending ORDER BY time").fetchall()
            (last,) = self._db.execute(f"SELECT max(time) FROM ({times})", (self._seq,)).fetchone()
        for key, kind, body in left:
            self.append(self._event(kind, body, "a pending event"), settles=key, moment=last)

    def head(self) -> str:
        """The hash of the last event, which stands for all that came before it."""
        with self._guard():
            found = self._db.execute("SELECT hash FROM events ORDER BY seq DESC LIMIT 1").fetchone()
        return str(found[0]) if found else ""

    def holds(self, head: str) -> bool:
        with self._guard():
            query = "SELECT 1 FROM events WHERE hash = ? ORDER BY seq DESC LIMIT 1"
            return self._db.execute(query, (head,)).fetchone() is not None

    def put(self, value: object) -> Artifact:
        """It is written with the next event."""
        content = self._text(value).encode()
        self._unwritten[name := codec.sha256(content)] = zlib.compress(content, 1)
        return name

    def get(self, artifact: Artifact, kind: type[T]) -> T:
        return codec.loads(self.content(artifact), kind)

    def content(self, artifact: Artifact) -> bytes:
        """Raises FatalError unless it is there and has the hash that it is stored under."""
        if artifact in self._unwritten:
            return zlib.decompress(self._unwritten[artifact])
        with self._guard():
            query = self._db.execute("SELECT content FROM artifacts WHERE hash = ?", (artifact,))
            found = query.fetchone()
        with suppress(zlib.error, TypeError):
            if codec.sha256(content := zlib.decompress(found[0])) == artifact:
                return content
        raise self._damaged(f"artifact {artifact:.12} is missing or altered")

    def entries(
        self,
        *kinds: type[E],
        candidate: str | None = None,
        after: int = 0,
        newest_first: bool = False,
    ) -> Iterator[Entry[E]]:
        """Of the given kinds, in order."""
        conditions, values = ["seq > ?"], list[Any]([after])
        if kinds:
            conditions.append(f"kind IN ({', '.join('?' * len(kinds))})")
            values += [kind.__name__ for kind in kinds]
        if candidate is not None:
            conditions.append("candidate = ?")
            values.append(candidate)
        query = f"SELECT seq, time, kind, body FROM events WHERE {' AND '.join(conditions)}"
        with self._guard():
            rows = self._db.execute(f"{query} ORDER BY seq{' DESC' * newest_first}", values)
            for seq, moment, kind, body in rows:
                yield Entry(seq, moment, self._event(kind, body, f"event {seq}"))

    def merged(self, kinds: Sequence[Any], **where: Any) -> Iterator[Entry[Event]]:
        """A query for each kind, since SQLite may answer one for several by reading every row."""
        return heapq.merge(*(self.entries(kind, **where) for kind in kinds), key=lambda e: e.seq)

    def everything(self, after: int = 0) -> Iterator[Entry[Event]]:
        return self.entries(after=after)

    def trial(self, trial_id: str) -> Tried:
        if found := self.find_trial(trial_id):
            return found
        raise self._damaged(f"trial {trial_id:.12} is missing")

    def find_trial(self, trial_id: str) -> Tried | None:
        return self._find(Tried, "id", trial_id)

    def find_answer(self, key: str) -> Ran | None:
        return self._find(Ran, "key", key)

    def _find(self, kind: type[E], field: str, value: str) -> E | None:
        where = f"kind = '{kind.__name__}' AND json_extract(body, '$.{field}') = ?"
        with self._guard():
            query = f"SELECT body FROM events WHERE {where} ORDER BY seq DESC"
            found = self._db.execute(query, (value,)).fetchone()
        return codec.loads(found[0], kind) if found else None

    def trials_of(self, tree: str, split: str) -> list[Tried]:
        """Those that stand: none that was voided, or is from before the run began anew."""
        voided = {trial: each.seq for each in self.entries(Voided) for trial in each.event.trials}
        after = max((each.seq for each in self.entries(Created)), default=0)
        where = "json_extract(body, '$.tree') = ? AND json_extract(body, '$.split') = ?"
        query = f"SELECT seq, body FROM events WHERE kind = 'Tried' AND {where} AND seq > ?"
        with self._guard():
            rows = self._db.execute(f"{query} ORDER BY seq", (tree, split, after)).fetchall()
        trials = ((seq, codec.loads(body, Tried)) for seq, body in rows)
        return [trial for seq, trial in trials if seq > voided.get(trial.id, 0)]

    def sums(self, kind: type[E], keys: Sequence[str], fields: Sequence[str]) -> list[Sum]:
        """In the order of their first events. SQLite adds up, as parsing each event is slow."""
        groups, values = ([f"json_extract(body, '$.{it}')" for it in its] for its in (keys, fields))
        named = [f"{value} AS v{index}" for index, value in enumerate((*groups, *values))]
        by = ", ".join(f"v{index}" for index in range(len(keys)))
        added = [f"v{index}" for index in range(len(keys), len(named))]
        sums = [*(f"total({it})" for it in added), *(f"count(*) - count({it})" for it in added)]
        # The limit keeps SQLite from merging the two queries, and so from sorting whole bodies.
        inner = f"SELECT seq, {', '.join(named)} FROM events WHERE kind = ? LIMIT -1"
        query = f"SELECT count(*), {', '.join(sums)}, {by} FROM ({inner}) GROUP BY {by}"
        with self._guard():
            rows = self._db.execute(f"{query} ORDER BY min(seq)", (kind.__name__,)).fetchall()
        size = len(fields)
        return [
            Sum(
                keys=rest[2 * size :],
                events=count,
                totals=dict(zip(fields, rest, strict=False)),
                missing=dict(zip(fields, rest[size:], strict=False)),
            )
            for count, *rest in rows
        ]

    def bodies(self, kind: type[E], shape: type[T]) -> list[T]:
        """The events of one kind, read as another shape."""
        with self._guard():
            rows = self._db.execute("SELECT body FROM events WHERE kind = ?", (kind.__name__,))
            return [codec.loads(body, shape) for (body,) in rows]

    def details(self, trial: Tried) -> TrialDetails:
        """The answer's content, with the grade's feedback."""
        details = self.get(trial.details, TrialDetails)
        if trial.feedback is None:
            return details
        return attrs.evolve(details, feedback=self.get(trial.feedback, str))

    def has_tables(self) -> bool:
        with self._guard():
            query = self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'artifacts'")
            return query.fetchone() is not None

    @contextmanager
    def one_moment(self) -> Iterator[None]:
        """The reads inside all see the ledger as it was at the first of them."""
        with self._guard():
            self._db.execute("SAVEPOINT moment")
        try:
            yield
        finally:
            self._db.execute("RELEASE moment")

    def last(self, *kinds: type[E], candidate: str | None = None) -> Entry[E] | None:
        return next(self.entries(*kinds, candidate=candidate, newest_first=True), None)

    def broken_link(self) -> int | None:
        """The first event that does not follow from the one before it."""
        previous = ""
        with self._guard():
            for *fields, stored in self._db.execute("SELECT * FROM events ORDER BY seq"):
                if Row(*fields).chained_to(previous) != stored:
                    return int(fields[0])
                previous = stored
        return None

    def _event(self, kind: str, body: str, name: str) -> Any:
        try:
            return codec.loads(body, KINDS[kind])
        except (KeyError, ValueError, TypeError, AttributeError, RecursionError):
            raise self._damaged(f"{name} cannot be read") from None

    def _text(self, value: object) -> str:
        return blanked(codec.dumps(value), self._secrets)

    def _damaged(self, what: str) -> FatalError:
        return FatalError(f"{self._path}: {what}. Restore the workspace from a copy.")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        if self._failure:
            raise self._failure
        try:
            yield
        except sqlite3.OperationalError as error:
            failure = FatalError(f"{self._path}: {error}. {DISK_REMEDY}")
            # The chain's head has moved past what SQLite rolled back.
            self._failure = failure if self._write else None
            raise failure from None
        except sqlite3.DatabaseError as error:
            raise self._damaged(str(error)) from None
