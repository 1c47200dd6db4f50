"""Finding the trials and answers that need not be paid for again."""

from collections.abc import Sequence
from typing import Any

import attrs

from rsihub.archive.events import Ran, Tried
from rsihub.archive.ledger import Ledger
from rsihub.archive.store import Store
from rsihub.base.records import Task
from rsihub.measure.format1 import Format1
from rsihub.measure.ground import Ground
from rsihub.measure.pairs import Pair, Purpose, answer_key, trial_id


@attrs.frozen(eq=False)
class Wanted:
    """A pair, with the names of its answer and its trial."""

    pair: Pair
    draw: str
    ground: Ground
    key: str
    id: str

    @classmethod
    def of(cls, pair: Pair, purpose: Purpose, ground: Ground) -> "Wanted":
        draw = purpose.draw(pair)
        key = answer_key(pair.tree, pair.task, ground.agent, pair.repetition, draw)
        return cls(pair, draw, ground, key, trial_id(key, pair.task, ground.grader))

    @property
    def place(self) -> tuple[str, Task, int, str]:
        return self.pair.tree, self.pair.task, self.pair.repetition, self.draw


class Shelf:
    def __init__(self, store: Store, others: Sequence[Ledger], older: Format1 | None) -> None:
        """`others` are the ledgers of other runs, whose answers may be taken over."""
        self._store = store
        self._others = others
        self._older = older

    def trial(self, wanted: Wanted) -> Tried | None:
        found = self._store.history.trials.get(wanted.id)
        return found or (self._older.trial(*wanted.place) if self._older else None)

    def answer(self, wanted: Wanted) -> Ran | None:
        found = self._store.history.answers.get(wanted.key)
        if found is None and (found := self._from_elsewhere(wanted)):
            self._store.append(found)
        return found if found and found.rewarded_for in (None, wanted.pair.task.digest) else None

    def _from_elsewhere(self, wanted: Wanted) -> Ran | None:
        if self._older:
            return self._older.answer(wanted.key, wanted.ground.agent, *wanted.place)
        # A fresh draw is named by its purpose, and another run's purposes have the same names.
        for other in () if wanted.draw else self._others:
            if (found := other.find_answer(wanted.key)) and not found.is_failure:
                for artifact in filter(None, (found.details, found.trajectory)):
                    self._store.ledger.put(other.get(artifact, dict[str, Any]))
                return found
        return None
