"""Requests for trials."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from rsihub.archive.answers import answer_to
from rsihub.archive.events import Asked, Tally
from rsihub.base.codec import digest
from rsihub.base.errors import InfrastructureError
from rsihub.base.records import TOLERANCE, Task
from rsihub.measure.bench import Bench
from rsihub.measure.pairs import Measured, Pair, Purpose, Rule, pairs_of
from rsihub.measure.scores import least_means
from rsihub.measure.stops import AtFirstLoss
from rsihub.recipe.model import Recipe
from rsihub.search.certify import Certifier
from rsihub.search.desk.call import OperatorCall
from rsihub.search.desk.lookups import Lookups
from rsihub.search.desk.serving import request
from rsihub.search.workers.protocol import BadRequest
from rsihub.slots.results import Decision
from rsihub.slots.table import SEE_TRAIN
from rsihub.slots.views import LostTrial, Probe, StoredRollout

MAX_REPETITIONS = 1000
_POLL_S = 0.2
_FEWEST_IN_A_SUM = 5


class Trials:
    def __init__(
        self,
        call: OperatorCall,
        recipe: Recipe,
        bench: Bench,
        certifier: Certifier,
        lookups: Lookups,
    ) -> None:
        self._call = call
        self._recipe = recipe
        self._bench = bench
        self._certifier = certifier
        self._lookups = lookups
        self._asked: Counter[str] = Counter()

    @request(*SEE_TRAIN)
    async def run_trials(
        self,
        tasks: list[str],
        candidate: str | None,
        repetitions: int | None,
        fresh: bool,
        allow_lost: bool,
        env: dict[str, str],
    ) -> StoredRollout:
        if any(not name.startswith("RSIHUB_") or "\0" in name + env[name] for name in env):
            raise BadRequest("an operator may set only RSIHUB_* variables for a trial")
        each = _checked(
            range(self._recipe.evaluator.repetitions if repetitions is None else repetitions)
        )
        tree, distinct = self._call.tree(candidate), list(dict.fromkeys(tasks))
        measured = await self.obtain(
            pairs_of(tree, map(self._lookups.train_task, distinct), each, env),
            self.purpose([tree, distinct, list(each), env], fresh),
            *([] if allow_lost else [AtFirstLoss()]),
        )
        if not allow_lost or any(each.in_setup for each in measured.lost):
            measured.whole()
        lost = (
            LostTrial(task=e.task, repetition=e.repetition, cause=e.cause) for e in measured.lost
        )
        by_task = {task: list[str]() for task in distinct}
        for trial in measured.trials:
            by_task[trial.task].append(trial.id)
        ids = (trial for task in tasks for trial in by_task[task])
        return StoredRollout(trials=tuple(ids), lost=tuple(lost))

    @request("gate")
    async def measure(self, candidate: str, tasks: list[str], repetition: int) -> dict[str, float]:
        return await self._gate_scores(candidate, tasks, range(repetition, repetition + 1))

    @request("validate", "novelty")
    async def probe(self) -> Probe | None:
        """No figure that it gives, alone or taken from a total, is that of a few gate tasks."""
        tasks, gate = list(dict.fromkeys(self._call.draft.probe)), list(self._certifier.tasks)
        if not tasks:
            return None
        if len(tasks) < _FEWEST_IN_A_SUM:
            tasks = gate
        repetitions = range(self._recipe.evaluator.repetitions)
        child = await self._gate_scores(self._call.draft.id, tasks, repetitions)
        parents = (
            self._call.candidate(parent).gate_scores for parent in self._call.draft.view.parents
        )
        probe = Probe(
            child=sum(child[task] for task in tasks),
            parents=tuple(sum(each[task] for task in tasks) if each else None for each in parents),
        )
        return _as_ranks(probe) if 0 < len(gate) - len(tasks) < _FEWEST_IN_A_SUM else probe

    @request("gate")
    async def ask_person(self, question: str) -> Decision:
        store = self._call.store
        asked = Asked(candidate=self._call.draft.id, tree=self._call.tree(None), question=question)
        with self._call.clock.paused(), self._bench.budget.waiting():
            if answer_to(store.folder, asked) is None:
                store.append(asked)
            while (answer := answer_to(store.folder, asked)) is None:
                await asyncio.sleep(_POLL_S)
            store.append(answer)
        return Decision(answer.approved, answer.note)

    def purpose(self, content: object, fresh: bool = False) -> Purpose:
        """Named by content and not by order, as an operator's threads may ask in any order."""
        draft, name = self._call.draft, digest(content)[:12]
        self._asked[name] += 1
        return Purpose(
            payer=draft.id,
            name=f"{draft.id}/{draft.steps}/{name}/{self._asked[name]}",
            fresh=fresh or not self._recipe.evaluator.reuse,
        )

    async def obtain(self, pairs: Sequence[Pair], purpose: Purpose, *stop: Rule) -> Measured:
        call = self._call
        with call.clock.paused():
            async with self._in_place_of_a_command():
                measured = await self._bench.measure(pairs, purpose, *stop)
        call.used += [trial.id for trial in measured.trials]
        call.tally = Tally(reused=call.tally.reused + measured.tally.reused)
        return measured

    @asynccontextmanager
    async def _in_place_of_a_command(self) -> AsyncIterator[None]:
        """An editor that waits for these trials may hold the last place in which they could run."""
        call, slots = self._call, self._bench.slots
        if lent := call.commands > 0:
            call.commands -= 1
            slots.release()
        try:
            yield
        finally:
            if lent:
                await asyncio.shield(slots.acquire())
                call.commands += 1

    def gate_task(self, opaque: str) -> Task:
        if (task := self._certifier.tasks.get(opaque)) is None:
            raise BadRequest(f"there is no gate task {opaque!r}")
        return task

    async def _gate_scores(
        self, candidate: str, names: Sequence[str], repetitions: range
    ) -> dict[str, float]:
        """A lost trial counts against the child: as 0 for it, and as 1 for any other."""
        call, tasks = self._call, {name: self.gate_task(name) for name in names}
        tree, is_child = call.tree(candidate), candidate == call.draft.id
        purpose = self.purpose([tree, [t.id for t in tasks.values()], list(repetitions), {}])
        # The child's trials are those of its evaluation, so even without reuse they run only once.
        if is_child and call.binding.slot == "gate":
            purpose = self._certifier.purpose(candidate)
        measured = await self.obtain(pairs_of(tree, tasks.values(), _checked(repetitions)), purpose)
        if len(measured.lost) > 1 and not measured.trials:
            # The cause may quote a gate task. The ledger has it.
            raise InfrastructureError("the gate trials could not be scored")
        means = least_means(measured.trials, (task.id for task in tasks.values()), len(repetitions))
        for lost in () if is_child else measured.lost:
            means[lost.task] += 1 / len(repetitions)
        return {name: means[task.id] for name, task in tasks.items()}


def _checked(repetitions: range) -> range:
    if not 0 <= repetitions.start < repetitions.stop <= MAX_REPETITIONS:
        raise BadRequest(f"there may be from 1 to {MAX_REPETITIONS} repetitions")
    return repetitions


def _as_ranks(probe: Probe) -> Probe:
    sums = [each for each in (probe.child, *probe.parents) if each is not None]

    def rank(value: float) -> float:
        return float(sum(other < value - TOLERANCE for other in sums))

    parents = tuple(None if each is None else rank(each) for each in probe.parents)
    return Probe(child=rank(probe.child), parents=parents, ranks=True)
