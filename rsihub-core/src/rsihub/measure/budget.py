"""The caps on dollars, trials and hours, held with work in flight and room kept for sealed."""

import asyncio
import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from statistics import fmean

from rsihub.archive.events import Called, Event, Tried
from rsihub.archive.history import sealed_trials_run
from rsihub.archive.ledger import Entry
from rsihub.archive.store import Store
from rsihub.base.clock import Clock
from rsihub.base.errors import BudgetExhausted, FatalError
from rsihub.base.records import SEALED, SEED, Call, Outcome, Remaining
from rsihub.recipe.model import Caps

# Sealed tasks are not the tasks whose cost was measured.
_MARGIN = 1.25
_DUST = 1e-12
_LATEST = 16


class _Usage:
    """What a trial of each tree has cost on average, in dollars or in seconds."""

    def __init__(self) -> None:
        self._sums: defaultdict[str | None, float] = defaultdict(float)
        self._trials: Counter[str | None] = Counter()
        self._latest: deque[float] = deque(maxlen=_LATEST)

    def add(self, tree: str, cost: float) -> None:
        self._latest.append(cost)
        for key in (tree, None):
            self._sums[key] += cost
            self._trials[key] += 1

    def mean(self, tree: str | None) -> float:
        """Of all trials, for None and for a tree that has had none."""
        key = tree if self._trials[tree] else None
        return self._sums[key] / (self._trials[key] or 1)

    def latest(self) -> float:
        return fmean(self._latest or [0.0])


class Budget:
    """The gateway's meter, and the bench's."""

    def __init__(self, caps: Caps, store: Store, *, sealed_trials: int, concurrency: int) -> None:
        """`sealed_trials` is the number that one candidate needs on the sealed split."""
        self._caps = caps
        self._store = store
        self._sealed_trials = sealed_trials
        self._concurrency = concurrency
        self._earlier_seconds = store.history.seconds
        self._clock = Clock()
        self._waits = 0
        self._deadlines: dict[asyncio.Timeout, str] = {}
        self._dearest: dict[str, float] = {}
        self._unknown: Counter[str] = Counter()
        self._usd, self._seconds = _Usage(), _Usage()
        self._in_flight: Counter[str] = Counter()
        self._landed = asyncio.Event()
        self._held_trials = 0
        self._sealed_run = sealed_trials_run(store.ledger)
        """Before this sitting, whose own come after its search."""
        self._serials = itertools.count()
        self._unmetered: str | None = None
        for entry in store.ledger.entries(Called):
            self._learn(entry.event)
        for trial in store.history.trials.values():
            self._learn(trial)
        store.listeners.append(self._on_entry)

    def left(self, payer: str) -> Remaining:
        """What it may still spend, with room kept for the sealed split."""
        caps = self._caps
        return Remaining(
            trials=max(0, min(rooms.values())) if (rooms := self._trials_left(payer)) else None,
            usd=None if caps.usd is None else max(0.0, self._usd_left(payer)),
            seconds=None if caps.hours is None else max(0.0, self._seconds_left(payer)),
        )

    def affords(self, trials: int) -> bool:
        """Whether so many more trials of the sealed comparison can be expected to fit."""
        left, trees = self.left(SEALED), [*self._contenders()[:2], None]
        waves = math.ceil(trials / self._concurrency)
        needs = (
            (left.trials, trials),
            (left.usd, trials * max(map(self._usd.mean, trees))),
            (left.seconds, waves * max(map(self._seconds.mean, trees))),
        )
        return all(room is None or need <= room + _DUST for room, need in needs)

    def needed_for(self, trials: int) -> str:
        """A sentence on the caps under which so many more trials would fit."""
        caps, totals, needs = self._caps, self._store.history.totals, []
        used = totals.trials_run + totals.trials_unscored
        if caps.trials is not None and used + trials > caps.trials:
            needs.append(f"trials = {used + trials}")
        each = self._usd.mean(None) or self._dearest.get("agent", 0.0)
        if caps.usd is not None and (usd := totals.known_usd + _MARGIN * trials * each) > caps.usd:
            needs.append(f"usd = {_rounded_up(usd)} (a trial costs about ${each:.2g})")
        waves = math.ceil(trials / self._concurrency)
        seconds = self._earlier_seconds + self._clock.elapsed
        hours = (seconds + _MARGIN * waves * self._seconds.mean(None)) / 3600
        if caps.hours is not None and hours > caps.hours:
            needs.append(f"hours = {_rounded_up(hours)}")
        return f"Raise it{' to at least ' * bool(needs)}{' and '.join(needs)}, and run again."

    def require(self, trials: int, payer: str) -> None:
        """Raise BudgetExhausted unless that many more trials can be expected to fit."""
        caps = self._caps
        for cap, left in self._trials_left(payer).items():
            if trials > left:
                raise self._exhausted(cap)
        least = trials * min(map(self._usd.mean, self._contenders()), default=0.0)
        if caps.usd is not None and payer != SEALED and self._usd_left(payer) < least - _DUST:
            raise self._exhausted(f"usd = {caps.usd:g}")
        if self._seconds_left(payer) <= 0:
            raise self._exhausted(f"hours = {caps.hours:g}")

    def hold(self, trials: int, payer: str) -> None:
        """Set trials aside, so that an evaluation which begins can also end."""
        if trials:
            self.require(trials, payer)
        self._held_trials += trials

    def release(self, trials: int) -> None:
        self._held_trials -= trials

    @asynccontextmanager
    async def within_hours(self, payer: str) -> AsyncIterator[None]:
        """End the work inside, with BudgetExhausted, when the time is up."""
        if self._seconds_left(payer) <= 0:
            raise self._exhausted(f"hours = {self._caps.hours:g}")
        try:
            async with asyncio.timeout(None) as limit:
                self._deadlines[limit] = payer
                try:
                    self._set_deadline(limit)
                    yield
                finally:
                    del self._deadlines[limit]
        except TimeoutError:
            if not limit.expired():
                raise
            raise self._exhausted(f"hours = {self._caps.hours:g}") from None

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """The hours do not run while a person is waited for."""
        try:
            with self._clock.paused():
                self._count_wait(+1)
                yield
        finally:
            self._count_wait(-1)

    def _count_wait(self, change: int) -> None:
        self._waits += change
        for limit in self._deadlines:
            self._set_deadline(limit)

    def _set_deadline(self, limit: asyncio.Timeout) -> None:
        left = math.inf if self._waits else self._seconds_left(self._deadlines[limit])
        if not limit.expired():
            limit.reschedule(None if math.isinf(left) else asyncio.get_running_loop().time() + left)

    @asynccontextmanager
    async def reserve(self, role: str, candidate: str) -> AsyncIterator[None]:
        while self._caps.usd is not None and not self._has_room(role, candidate):
            self._landed.clear()
            await self._landed.wait()
        self._in_flight[role] += 1
        try:
            yield
        finally:
            self._in_flight[role] -= 1
            self._landed.set()

    def sending(self, cut: Call) -> Callable[[Call | None], None]:
        key = f"call {next(self._serials)}"
        self._store.ledger.set_pending(key, Called(call=cut))
        return partial(self._record, key)

    def _record(self, key: str, call: Call | None) -> None:
        if call is None:
            self._store.ledger.set_pending(key, None)
            return
        self._store.append(Called(call=call), settles=key)
        if call.usd is None and not call.cut:
            self._unmetered = call.model

    def _has_room(self, role: str, payer: str) -> bool:
        """False if it may have once a call in flight has landed. Raises if it never will."""
        if self._unmetered:
            raise FatalError(
                f'The cost of a call to "{self._unmetered}" is unknown, so budget.usd cannot be '
                "kept. Give the model a `price` and an endpoint that reports usage, or cap "
                "budget.trials instead."
            )
        left, needed = self._usd_left(payer), self._dearest.get(role)
        if left <= _DUST or left < (needed or 0.0) - _DUST:
            raise self._exhausted(f"usd = {self._caps.usd:g}")
        flying = [(self._dearest.get(other), count) for other, count in (+self._in_flight).items()]
        if needed is None:
            return not flying
        reserved = sum(count * (math.inf if cost is None else cost) for cost, count in flying)
        return reserved + needed <= left + _DUST

    def _usd_left(self, payer: str) -> float:
        assert self._caps.usd is not None
        # A call that broke off may have been billed, so it counts as the dearest of its kind.
        unknown = sum(count * self._dearest.get(role, 0.0) for role, count in self._unknown.items())
        spent = self._store.history.totals.known_usd + unknown
        return self._caps.usd - spent - self._kept(payer, self._usd)

    def _seconds_left(self, payer: str) -> float:
        if self._caps.hours is None:
            return math.inf
        kept = self._kept(payer, self._seconds, self._concurrency)
        return self._caps.hours * 3600 - self._earlier_seconds - self._clock.elapsed - kept

    def _trials_left(self, payer: str) -> dict[str, int]:
        """Under each cap that counts them."""
        caps, history, left = self._caps, self._store.history, {}
        used = history.totals.trials_run + history.totals.trials_unscored + self._held_trials
        if caps.trials:
            kept = self._sealed_trials * _sides_kept_by(payer)
            left[f"trials = {caps.trials}"] = caps.trials - used - kept
        if (most := caps.search_trials) and history.started and payer not in (SEED, SEALED):
            left[f"search_trials = {most}"] = most - used + self._sealed_run
        return left

    def _kept(self, payer: str, usage: _Usage, at_once: int = 1) -> float:
        """For the seed's side of the sealed split, and for the dearest possible champion's."""
        if not (means := list(map(usage.mean, self._contenders()))):
            return 0.0
        if (started := self._store.history.started) and started.is_driven:
            # It may nominate a tree that it never ran, with twice the edits of those that it did.
            means.append(2 * usage.latest() - means[0])
        sides = (means[0], max(means))[: _sides_kept_by(payer)]
        return _MARGIN * math.ceil(self._sealed_trials / at_once) * sum(sides)

    def _contenders(self) -> list[str]:
        """The trees of the seed, the champion and the candidates that may yet become it."""
        history = self._store.history
        names = (SEED, history.champion, *history.undecided)
        return [history.committed[name].tree for name in names if name in history.committed]

    def _on_entry(self, entry: Entry[Event]) -> None:
        self._learn(entry.event)

    def _learn(self, event: Event) -> None:
        if isinstance(event, Called):
            call = event.call
            if call.usd is None:
                self._unknown[call.role] += 1
            else:
                self._dearest[call.role] = max(call.usd, self._dearest.get(call.role, 0.0))
        # A child that is stopped at its cap must not make the sealed split look dear.
        elif isinstance(event, Tried) and event.outcome is not Outcome.CAPPED:
            self._usd.add(event.tree, event.usd or 0.0)
            self._seconds.add(event.tree, event.seconds)

    def _exhausted(self, cap: str) -> BudgetExhausted:
        return BudgetExhausted(f"budget reached ({cap})")


def _sides_kept_by(payer: str) -> int:
    return {SEALED: 0, SEED: 1}.get(payer, 2)


def _rounded_up(value: float) -> str:
    """To two figures."""
    step = 10 ** (math.floor(math.log10(value)) - 1)
    return f"{math.ceil(value / step - 1e-9) * step:.10g}"
