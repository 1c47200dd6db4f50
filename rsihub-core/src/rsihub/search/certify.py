"""Committing a candidate under a contract, and evaluating it against that contract."""

import logging
import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import attrs

from rsihub.archive.artifacts import Contract, TrialDetails
from rsihub.archive.events import Committed, Evaluated, Event, Renewed, Tried
from rsihub.base.codec import digest
from rsihub.base.errors import FatalError
from rsihub.base.records import SEED, TOLERANCE, Split, Status, Task
from rsihub.measure.bench import Bench
from rsihub.measure.ground import Ground
from rsihub.measure.pairs import Measured, Purpose, pairs_of
from rsihub.measure.scores import least_means, task_means, total_usd
from rsihub.measure.stops import Breakdown, EarlyStop, Forecast
from rsihub.search.draft import Draft
from rsihub.search.preflight import Plan
from rsihub.slots.results import Screening
from rsihub.slots.views import Candidate

log = logging.getLogger("rsihub")

_SIGNS_OF_LIFE = 8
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
        await self.require_signs_of_life(committed, measured.trials)
        evaluated = self._certify(committed, measured, fmean(task_means(measured.trials).values()))
        self.tasks = self._gate_tasks()
        return evaluated

    async def require_signs_of_life(
        self, seed: Committed, known: Sequence[Tried] = ()
    ) -> Sequence[Tried]:
        """Raises FatalError if it gets as far as an answer on no task. No edit is then paid for."""
        if not all(self._bench.is_failure(trial) for trial in known):
            return known
        tasks = self._plan.tasks[Split.TRAIN][:_SIGNS_OF_LIFE]
        purpose = attrs.evolve(self.purpose(SEED), name=f"{SEED}/{Split.TRAIN}")
        measured = await self._bench.measure(pairs_of(seed.tree, tasks, range(1)), purpose)
        if not (trials := [*measured.trials, *known]):
            raise measured.failure()
        self._require_an_answer("The seed", trials)
        return trials

    def _require_an_answer(self, name: str, trials: Sequence[Tried]) -> None:
        answer, ledger = self._store.history.answers.get(trials[0].answer), self._store.ledger
        if answer and self._bench.void_if_broken(trials):
            cause = answer.hindrance or _last_words(ledger.get(answer.details, TrialDetails))
            said = f"{name} gave no answer in any of its {len(trials)} trials."
            remedy = "Mend that, and run the same command again."
            if trials[0].split is Split.TRAIN:
                raise FatalError(f'{said} On train task "{trials[0].task}":\n{cause}\n{remedy}')
            raise FatalError(f"{said} {remedy}").with_note(cause)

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
        # Even if all finished, or their order would decide whether later operators see a score.
        if stop and (stop.settled or stop.could_have_ended_sooner):
            return self._certify(committed, measured, None, stop.bound)
        score = fmean(self._means(committed.candidate, measured.trials).values())
        if measured.lost and score <= parent.standing + TOLERANCE:
            raise measured.failure()
        return self._certify(committed, measured, score)

    def enter(self, evaluated: Evaluated, draft: Draft) -> None:
        """Give a candidate its complete gate evaluation."""
        draft.use(trial.id for trial in self._store.history.trials_of(evaluated))
        draft.update(**self._figures(evaluated))

    def _figures(self, evaluated: Evaluated) -> dict[str, Any]:
        trials = self._store.history.trials_of(evaluated)
        scores = self._means(evaluated.candidate, trials)
        return {
            "score": evaluated.score,
            "gate_scores": {opaque: scores[task.id] for opaque, task in self.tasks.items()},
            "gate_usd": None if evaluated.usd is None else evaluated.usd / len(trials),
        }

    async def renew(self) -> None:
        """Measure every accepted candidate again, if other ground has moved the best one's score.

        All scores are replaced at once or none is, so that no two grounds are ranked together.
        Raises InfrastructureError, BudgetExhausted, or FatalError for a broken set-up.
        """
        history, ground = self._store.history, await self._bench.survey.now()
        if history.best is None:
            return
        best = history.best.candidate
        before = history.trials_of(history.evaluated[best, Split.GATE])
        answer = history.answers.get(before[0].answer)  # Format 1 has none.
        if answer is None or Ground(answer.ground, before[0].grader) == ground:
            return
        again = {best: await self._measure_again(best)}
        if not _have_moved(before, again[best].trials):
            return
        finished = history.finished.values()
        scored = [e for e in finished if e.status is Status.ACCEPTED and e.score is not None]
        self._bench.budget.require(sum(self._unrun(e.candidate, ground) for e in scored), best)
        renewals: list[Event] = []
        for each in scored:
            name = each.candidate
            measured = again.get(name) or await self._measure_again(name, may_fail=True)
            score = fmean(self._means(name, measured.trials).values())
            evaluated = self._evaluated(history.committed[name], measured, score)
            view = attrs.evolve(history.views[each.generation], **self._figures(evaluated))
            renewed = Renewed(candidate=name, score=score, view=self._store.ledger.put(view))
            renewals += [evaluated, renewed]
        self._store.append(*renewals)

    def _unrun(self, candidate: str, ground: Ground) -> int:
        tree = self._store.history.committed[candidate].tree
        pairs = pairs_of(tree, self.tasks.values(), range(self._repetitions))
        return self._bench.unrun(pairs, self.purpose(candidate), ground)

    async def _measure_again(self, candidate: str, may_fail: bool = False) -> Measured:
        """Where a trial is lost, the earlier one stands."""
        history = self._store.history
        earlier = history.trials_of(history.evaluated[candidate, Split.GATE])
        measured = await self._measure(history.committed[candidate], self._in_file_order())
        if not (may_fail or all(map(self._bench.is_failure, earlier))):
            self._require_an_answer(candidate, measured.trials)
        latest = {(trial.task, trial.repetition): trial for trial in (*earlier, *measured.trials)}
        return attrs.evolve(measured, trials=list(latest.values()))

    def too_dear(self, tree: str) -> str | None:
        """Why it may not be the champion, if its answers so far have cost more than the bound."""
        if (most := self._plan.recipe.budget.champion_usd) is None:
            return None
        costs = [each.usd or 0.0 for each in self._store.history.answers_of[tree].values()]
        if not costs or fmean(costs) <= most * (1 + TOLERANCE):
            return None
        return f"it costs ${fmean(costs):.3g} a task, over budget.champion_usd = {most:g}"

    def may_lead(self, candidate: str) -> bool:
        """Whether a nomination counts. The seed's always does."""
        too_dear = candidate != SEED and self.too_dear(
            self._store.history.committed[candidate].tree
        )
        if too_dear:
            log.warning("%s cannot be the champion: %s.", candidate, too_dear)
        return not too_dear

    def _in_file_order(self) -> list[Task]:
        counted = {task.id for task in self.tasks.values()}
        return [task for task in self._plan.tasks[Split.GATE] if task.id in counted]

    def _means(self, candidate: str, trials: Sequence[Tried]) -> dict[str, float]:
        if candidate == SEED:
            return task_means(trials)
        return least_means(trials, (task.id for task in self.tasks.values()), self._repetitions)

    def _early_stop(self, screening: Screening, parent: Candidate) -> EarlyStop | None:
        if screening.floor is None or not self._plan.recipe.evaluator.early_stop:
            return None
        known = {self.tasks[each].id: score for each, score in (parent.gate_scores or {}).items()}
        losses = self._forecast.losses(self.tasks.values(), known)
        return EarlyStop(screening.floor, screening.strict, self.size, losses)

    async def _measure(
        self, committed: Committed, tasks: Sequence[Task], stop: EarlyStop | None = None
    ) -> Measured:
        breakdown = Breakdown(tasks, set(self._store.history.lost))
        measured = await self._bench.measure(
            pairs_of(committed.tree, tasks, range(self._repetitions)),
            self.purpose(committed.candidate),
            breakdown,
            *([stop] if stop else []),
        )
        if not (stop and stop.settled) and (breakdown.happened or not measured.trials):
            raise measured.failure()
        return measured

    def _certify(
        self,
        committed: Committed,
        measured: Measured,
        score: float | None,
        bound: float | None = None,
    ) -> Evaluated:
        self._store.append(evaluated := self._evaluated(committed, measured, score, bound))
        return evaluated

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


def _have_moved(before: Sequence[Tried], after: Sequence[Tried]) -> bool:
    """By more than a standard error. Less is the noise of any gate score, and not worth trials."""
    old, new = task_means(before), task_means(after)
    changes = [new[task] - old[task] for task in old]
    return abs(sum(changes)) > math.hypot(*changes) + TOLERANCE


def _last_words(details: TrialDetails) -> str:
    """How the agent ended, and the end of its standard error without the frames of a stack."""
    lines = details.stderr.splitlines()
    said = [line[:300] for line in lines if line[:1].strip() and not line.startswith("Traceback")]
    return "\n".join(
        [details.feedback.partition(": ")[0], *said[-4:]] if said else [details.feedback]
    )
