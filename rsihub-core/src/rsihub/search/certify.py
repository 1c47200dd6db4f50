"""Committing a candidate under a contract, and evaluating it against that contract."""

import logging
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import attrs

from rsihub.archive.artifacts import Contract
from rsihub.archive.events import Committed, Evaluated, Nominated, Tried
from rsihub.base.codec import digest
from rsihub.base.records import SEED, TOLERANCE, Split, Task
from rsihub.measure.bench import Bench
from rsihub.measure.ground import Ground
from rsihub.measure.life import require_an_answer
from rsihub.measure.pairs import Measured, Purpose, pairs_of
from rsihub.measure.scores import least_means, task_means, total_usd
from rsihub.measure.stops import Breakdown, EarlyStop, Forecast
from rsihub.search.draft import Draft
from rsihub.search.preflight import Plan
from rsihub.slots.results import Screening
from rsihub.slots.views import Candidate

log = logging.getLogger("rsihub")

SIGNS_OF_LIFE = 8
"""The train tasks that a seed is given before its set-up is called broken."""


class Certifier:
    def __init__(self, plan: Plan, bench: Bench, snapshot: str) -> None:
        self._plan = plan
        self._bench = bench
        self._store = bench.store
        self._snapshot = snapshot
        self._repetitions = plan.recipe.evaluator.repetitions
        self._forecast = Forecast()
        for trial in self._store.history.trials.values():
            if trial.split is Split.GATE:
                self._forecast.add(trial.task, trial.score)
        self.tasks = self._gate_tasks()
        """The gate tasks that count, by the opaque ids that operators see."""

    def _gate_tasks(self) -> Mapping[str, Task]:
        """Without those on which the seed could not be scored, in the order of their hashes."""
        tasks, history = self._plan.tasks[Split.GATE], self._store.history
        if seeds := history.evaluated.get((SEED, Split.GATE)):
            scored = {trial.task for trial in history.trials_of(seeds)}
            tasks = [task for task in tasks if task.id in scored]
        ordered = sorted(tasks, key=lambda task: (task.digest, task.id))
        return {f"g{index}": task for index, task in enumerate(ordered)}

    @property
    def size(self) -> int:
        """The trials without which a new candidate would be of no use."""
        return 1 if self._plan.recipe.operators["search"] else len(self.tasks) * self._repetitions

    def purpose(self, candidate: str) -> Purpose:
        fresh = not self._plan.recipe.evaluator.reuse
        return Purpose(payer=candidate, name=f"{candidate}/{Split.GATE}", fresh=fresh)

    def commit(self, candidate: Candidate) -> Committed:
        assert candidate.tree is not None
        store, plan = self._store, self._plan
        parents = tuple(store.history.committed[parent].commit for parent in candidate.parents)
        commit = store.repository.commit(candidate.id, candidate.tree, parents, candidate.id)
        contract = Contract(
            candidate=candidate.id,
            commit=commit,
            tree=candidate.tree,
            parents=parents,
            recipe=self._snapshot,
            conditions=digest(plan.conditions),
            retries=plan.recipe.evaluator.retries,
            sandbox=plan.backend,
        )
        committed = Committed(
            candidate=candidate.id,
            parents=candidate.parents,
            tree=candidate.tree,
            commit=commit,
            contract=store.ledger.put(contract),
        )
        if store.history.committed.get(candidate.id) != committed:
            store.append(committed)
        return committed

    async def evaluate_seed(self, committed: Committed) -> Evaluated:
        """Raises InfrastructureError, BudgetExhausted, or FatalError for a broken set-up."""
        if earlier := self._store.history.evaluated.get((SEED, Split.GATE)):
            return earlier
        measured = await self._measure(committed, self._in_file_order())
        if not measured.trials:
            raise measured.failure()
        await self.require_signs_of_life(committed, measured.trials)
        evaluated = self._evaluated(committed, measured, self._score(committed, measured))
        self._store.append(evaluated)
        self.tasks = self._gate_tasks()
        return evaluated

    async def require_signs_of_life(
        self, seed: Committed, known: Sequence[Tried] = ()
    ) -> Sequence[Tried]:
        """Raises FatalError if it gets as far as an answer on no task. No edit is then paid for."""
        if not all(self._bench.is_failure(trial) for trial in known):
            return known
        tasks = self._plan.tasks[Split.TRAIN][:SIGNS_OF_LIFE]
        purpose = attrs.evolve(self.purpose(SEED), name=f"{SEED}/{Split.TRAIN}")
        measured = await self._bench.measure(pairs_of(seed.tree, tasks, range(1)), purpose)
        if not (trials := [*measured.trials, *known]):
            raise measured.failure()
        require_an_answer(self._bench, "The seed", trials)
        return trials

    async def evaluate(
        self, committed: Committed, parent: Candidate, screening: Screening
    ) -> Evaluated:
        """Raises InfrastructureError or BudgetExhausted, and then certifies nothing.

        A lost trial is no score, so it never rejects a child. But a child that is ahead of its
        parent even with 0 for each of them has earned the gate's decision.
        """
        earlier = self._store.history.evaluated.get((committed.candidate, Split.GATE))
        if earlier and earlier.contract == committed.contract:
            return earlier
        tasks, stop = self._in_file_order(), self._early_stop(screening, parent)
        if stop:
            tasks.sort(key=stop.expected_loss, reverse=True)
        measured = await self._measure(committed, tasks, stop)
        if not (measured.trials or (stop and stop.settled)):
            raise measured.failure()
        # Even if all finished, or their order would decide whether later operators see a score.
        if stop and (stop.settled or stop.could_have_ended_sooner):
            evaluated = self._evaluated(committed, measured, None, stop.bound)
        else:
            score = self._score(committed, measured)
            if measured.lost and score <= parent.standing + TOLERANCE:
                raise measured.failure()
            evaluated = self._evaluated(committed, measured, score)
        self._store.append(evaluated)
        return evaluated

    async def evaluate_again(self, candidate: str, ground: Ground) -> Evaluated:
        """It is not stored. Where a trial is lost, the earlier one stands."""
        history = self._store.history
        committed = history.committed[candidate]
        earlier = history.trials_of(history.evaluated[candidate, Split.GATE])
        measured = await self._measure(committed, self._in_file_order(), ground=ground)
        latest = {(trial.task, trial.repetition): trial for trial in (*earlier, *measured.trials)}
        measured = attrs.evolve(measured, trials=list(latest.values()))
        return self._evaluated(committed, measured, self._score(committed, measured))

    def unrun(self, candidate: str, ground: Ground) -> int:
        """How many agents its evaluation would start."""
        tree = self._store.history.committed[candidate].tree
        pairs = pairs_of(tree, self.tasks.values(), range(self._repetitions))
        return self._bench.unrun(pairs, self.purpose(candidate), ground)

    def enter(self, evaluated: Evaluated, draft: Draft) -> None:
        """Give a candidate its complete gate evaluation."""
        trials = self._store.history.trials_of(evaluated)
        draft.use(trial.id for trial in trials)
        draft.update(**self.figures(evaluated, trials))

    def figures(self, evaluated: Evaluated, trials: Sequence[Tried]) -> dict[str, Any]:
        """The fields of a `Candidate` that come from its evaluation."""
        scores = self._means(evaluated.candidate, trials)
        return {
            "score": evaluated.score,
            "gate_scores": {opaque: scores[task.id] for opaque, task in self.tasks.items()},
            "gate_usd": None if evaluated.usd is None else evaluated.usd / len(trials),
        }

    def too_dear(self, tree: str) -> str | None:
        """Why it may not be the champion, if its answers so far have cost more than the bound."""
        if (most := self._plan.recipe.budget.champion_usd) is None:
            return None
        costs = [each.usd or 0.0 for each in self._store.history.answers_of[tree].values()]
        if not costs or fmean(costs) <= most * (1 + TOLERANCE):
            return None
        return f"it costs ${fmean(costs):.3g} a task, over budget.champion_usd = {most:g}"

    def nomination(self, candidate: str | None) -> list[Nominated]:
        """Its event, if it counts. The seed's always does."""
        if not candidate:
            return []
        tree = self._store.history.committed[candidate].tree
        if candidate != SEED and (too_dear := self.too_dear(tree)):
            log.warning("%s cannot be the champion: %s.", candidate, too_dear)
            return []
        return [Nominated(candidate=candidate)]

    def _in_file_order(self) -> list[Task]:
        counted = {task.id for task in self.tasks.values()}
        return [task for task in self._plan.tasks[Split.GATE] if task.id in counted]

    def _means(self, candidate: str, trials: Sequence[Tried]) -> dict[str, float]:
        if candidate == SEED:
            return task_means(trials)
        return least_means(trials, (task.id for task in self.tasks.values()), self._repetitions)

    def _score(self, committed: Committed, measured: Measured) -> float:
        return fmean(self._means(committed.candidate, measured.trials).values())

    def _early_stop(self, screening: Screening, parent: Candidate) -> EarlyStop | None:
        if screening.floor is None or not self._plan.recipe.evaluator.early_stop:
            return None
        known = {self.tasks[each].id: score for each, score in (parent.gate_scores or {}).items()}
        losses = self._forecast.losses(self.tasks.values(), known)
        return EarlyStop(screening.floor, screening.strict, self.size, losses)

    async def _measure(
        self,
        committed: Committed,
        tasks: Sequence[Task],
        stop: EarlyStop | None = None,
        ground: Ground | None = None,
    ) -> Measured:
        breakdown = Breakdown(tasks, set(self._store.history.lost))
        measured = await self._bench.measure(
            pairs_of(committed.tree, tasks, range(self._repetitions)),
            self.purpose(committed.candidate),
            breakdown,
            *([stop] if stop else []),
            ground=ground,
        )
        if breakdown.happened and not (stop and stop.settled):
            raise measured.failure()
        return measured

    def _evaluated(
        self,
        committed: Committed,
        measured: Measured,
        score: float | None,
        bound: float | None = None,
    ) -> Evaluated:
        places = {task.id: place for place, task in enumerate(self._plan.tasks[Split.GATE])}
        trials = sorted(measured.trials, key=lambda trial: places[trial.task])
        for trial in trials:
            self._forecast.add(trial.task, trial.score)
        return Evaluated(
            candidate=committed.candidate,
            split=Split.GATE,
            contract=committed.contract,
            trials=self._store.ledger.put([trial.id for trial in trials]),
            score=score,
            bound=bound,
            usd=total_usd(trials),
            tally=measured.tally,
        )
