"""The candidates of a run: opened up to `parallel` at once, and absorbed in order."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from itertools import islice
from statistics import fmean
from typing import TypeAlias

from rsihub.archive.events import Failure, Finished, Opened, RunState, Stopped
from rsihub.base.concurrency import cancel
from rsihub.base.errors import BudgetExhausted, InfrastructureError
from rsihub.base.records import SEARCH, SEED, Reason, Split, Status
from rsihub.measure.ground import Ground
from rsihub.measure.opening import Services
from rsihub.search.certify import SIGNS_OF_LIFE, Certifier
from rsihub.search.draft import Draft
from rsihub.search.failures import IN_A_ROW, Streak, told
from rsihub.search.preflight import Plan
from rsihub.search.renewal import Renewal
from rsihub.search.steps import Steps
from rsihub.search.transaction import Transaction
from rsihub.search.workers.lane import Lane
from rsihub.slots.views import Candidate

Course: TypeAlias = Callable[[Transaction], Awaitable[None]]


class Generations:
    def __init__(self, plan: Plan, services: Services, snapshot: str) -> None:
        self._plan = plan
        self._parallel = plan.recipe.experiment.parallel
        self._sandbox = services.sandbox
        self._bench = services.bench
        self._store = services.bench.store
        self._history = self._store.history
        self._snapshot = snapshot
        self._certifier = Certifier(plan, self._bench, snapshot)
        self._renewal = Renewal(self._bench, self._certifier)
        self.steps = Steps(plan, services, self._certifier)
        self._lanes: dict[int, Lane] = {}
        self._open: deque[tuple[Draft, asyncio.Task[None]]] = deque()
        self._streak = Streak("candidates")
        self._recall_failures()
        # A request to stop holds for the recipe that made it, so a changed recipe goes on.
        self.stops = [
            finished
            for finished in self._history.finished.values()
            if finished.stop and self._history.opened[finished.candidate].recipe == snapshot
        ]

    async def aclose(self) -> None:
        await asyncio.gather(*(lane.stop() for lane in self._lanes.values()))

    async def evaluate_seed(self, tree: str) -> None:
        """Raises if it cannot be completed, as nothing can be compared without it."""
        is_driven = self._plan.recipe.operators["search"]
        if self._history.champion and (is_driven or self._history.views[0].score is not None):
            return
        self._store.append(Opened(candidate=SEED, generation=0, recipe=self._snapshot))
        seed = self._draft(Candidate(id=SEED, generation=0, tree=tree), visible=1)
        committed = self._certifier.commit(seed.view)
        seed.commit = committed.commit
        try:
            if is_driven:
                trials = await self._certifier.require_signs_of_life(committed)
                seed.update(staged_score=fmean(trial.score for trial in trials))
            else:
                self._certifier.enter(await self._certifier.evaluate_seed(committed), seed)
        except (InfrastructureError, BudgetExhausted) as error:
            reason = Reason.BUDGET if isinstance(error, BudgetExhausted) else Reason.INFRASTRUCTURE
            seed.failure = Failure(reason=reason, detail=error.in_full())
            seed.update(status=Status.CLOSED, reason=reason)
            self._finish(seed)
            if reason is Reason.BUDGET:
                needed = self.needed(self._certifier.size - len(self._history.trials))
                raise BudgetExhausted(f"{error} before the seed was evaluated. {needed}") from None
            raise
        seed.update(status=Status.ACCEPTED)
        self._finish(seed)

    async def check_on_the_seed(self) -> None:
        """Or a search would spend its cap on an agent that has broken since the last sitting.

        It is free unless the ground has changed. Raises FatalError for a broken set-up.
        """
        with suppress(BudgetExhausted):
            self._bench.budget.require(SIGNS_OF_LIFE, SEARCH)
            await self._certifier.require_signs_of_life(self._history.committed[SEED])

    async def run(self, last: int) -> str | None:
        """Go on up to generation `last`. Returns why it ended sooner, if it did."""
        stop = None
        async with self.window():
            for generation in range(len(self._history.views), last + 1):
                await self.make_room()
                stop = self._reason_not_to_open(generation)
                if not stop and (ground := await self._renewal.due()):
                    stop = await self._renew(ground) or self._reason_not_to_open(generation)
                if stop:
                    break
                self.begin(Transaction.run, self._visible(generation))
        return stop or next((each.stop for each in self.stops), None)

    async def _renew(self, ground: Ground) -> str | None:
        """Returns why the search must end, if it must."""
        await self._absorb_all()
        await self.aclose()  # The workers know the old scores.
        try:
            await self._renewal.renew(ground)
        except BudgetExhausted as error:
            return str(error)
        return None

    @asynccontextmanager
    async def window(self) -> AsyncIterator[None]:
        """Every candidate that is begun inside has finished, or is cancelled, when it ends."""
        try:
            yield
            await self._absorb_all()
        finally:
            await cancel(task for _, task in self._open)
            self._open.clear()

    async def make_room(self) -> None:
        if len(self._open) == self._parallel:
            await self._absorb_oldest()

    def begin(self, course: Course, visible: int, request: str = "") -> str:
        """Open the next candidate, which may know of the first `visible`. Returns its id."""
        generation = len(self._history.views) + len(self._open)
        draft = self._draft(Candidate(id=f"c{generation}", generation=generation), visible)
        self._store.append(
            Opened(
                candidate=draft.id, generation=generation, recipe=self._snapshot, request=request
            )
        )

        async def transact() -> None:
            await draft.lane.start()
            await course(
                Transaction(self._plan.recipe, self._bench, self.steps, self._certifier, draft)
            )

        self._open.append((draft, asyncio.create_task(transact())))
        return draft.id

    def nothing_worked(self) -> str | None:
        """A run too short to be stopped for its failures must not read as one with no gain."""
        _, *children = self._history.finished.values()
        failures = [each.failure for each in children if each.status is Status.CLOSED]
        if len(failures) == len(children) > 0 and all(each and each.cause for each in failures):
            assert failures[-1] is not None
            return f"every candidate failed, the last with {told(failures[-1])[0]}"
        return None

    def needed(self, before: int = 0) -> str:
        """What to raise the budget to, for so many trials, one more generation and a verdict."""
        plan = self._plan
        generation = plan.trials_on(Split.TRAIN) + self._certifier.size
        if not plan.recipe.experiment.generations:
            return self._bench.budget.needed_for(before + plan.trials_on(Split.SEALED))
        return self._bench.budget.needed_for(before + generation + 2 * plan.trials_on(Split.SEALED))

    def _visible(self, generation: int) -> int:
        return max(1, generation - self._parallel + 1)

    def _reason_not_to_open(self, generation: int) -> str | None:
        visible, name = self._visible(generation), f"c{generation}"
        if self.stops and self.stops[0].generation < visible:
            return self.stops[0].stop
        if not any(self._history.is_eligible(each, visible) for each in self._history.finished):
            return "every parent has been retired"
        try:
            # A child that could not be evaluated is not worth a mutation.
            resumed = name in self._history.opened
            self._bench.budget.require(0 if resumed else self._certifier.size, name)
        except BudgetExhausted as error:
            return str(error)
        return None

    def _draft(self, view: Candidate, visible: int) -> Draft:
        recipe, number = self._plan.recipe, view.generation % self._parallel
        if number not in self._lanes:
            bindings = [each for each in recipe.bindings if each.slot != "search"]
            self._lanes[number] = Lane(str(number), bindings, self._sandbox, self._store.repository)
        return Draft(
            view=view,
            visible=visible,
            lane=self._lanes[number],
            surface=recipe.surface,
            earlier=[draft for draft, _ in self._open],
        )

    async def _absorb_all(self) -> None:
        while self._open:
            await self._absorb_oldest()

    async def _absorb_oldest(self) -> None:
        draft, oldest = self._open[0]
        while not oldest.done():
            running = [task for _, task in self._open if not task.done()]
            for ended in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()  # A refused key in any candidate stops the run at once.
        oldest.result()
        self._open.popleft()
        self._finish(draft)
        draft.earlier = ()
        self._streak.count(draft.failure)

    def _finish(self, draft: Draft) -> None:
        view = draft.view
        finished = Finished(
            candidate=view.id,
            generation=view.generation,
            parents=view.parents,
            status=view.status,
            failure=draft.failure,
            explanation=draft.explanation,
            tree=view.tree,
            commit=draft.commit,
            score=view.score,
            bound=draft.bound,
            staged_score=view.staged_score,
            stop=draft.stop,
            view=self._store.ledger.put(view),
            private=draft.private,
            totals=self._history.totals,
        )
        self._store.append(finished, *self._certifier.nomination(draft.nominee))
        if finished.stop:
            self.stops.append(finished)

    def _recall_failures(self) -> None:
        """The count goes on across steps and interruptions, but not past a failure of the run."""
        ledger = self._store.ledger
        ends = ledger.entries(Stopped, newest_first=True)
        since = next((end.seq for end in ends if end.event.state is RunState.FAILED), 0)
        latest = ledger.entries(Finished, after=since, newest_first=True)
        for entry in reversed(list(islice(latest, IN_A_ROW - 1))):
            self._streak.count(entry.event.failure)
