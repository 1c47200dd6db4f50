"""Measuring accepted candidates again, once what their gate scores stood on has changed."""

import math
from collections.abc import Sequence

import attrs

from rsihub.archive.events import Evaluated, Event, Finished, Renewed, Tried
from rsihub.base.records import SEARCH, TOLERANCE, Split, Status
from rsihub.measure.bench import Bench
from rsihub.measure.ground import Ground
from rsihub.measure.life import require_an_answer
from rsihub.measure.scores import task_means
from rsihub.search.certify import Certifier

_STANDARD_ERRORS = 1.645


class Renewal:
    """One candidate, the witness, runs first. The others follow only if its score has moved."""

    def __init__(self, bench: Bench, certifier: Certifier) -> None:
        self._bench = bench
        self._certifier = certifier
        self._store = bench.store
        self._history = bench.store.history
        self._seen: Ground | None = None
        self._checked: object = None

    async def due(self) -> Ground | None:
        """A new ground, once it has lasted a generation: a log that always grows is no news."""
        before, self._seen = self._seen, await self._bench.survey.now()
        # A new best may owe its score to a change that has been put back since.
        now = self._seen, self._history.best and self._history.best.candidate
        if now == self._checked or before not in (None, self._seen):
            return None
        self._checked = now
        return self._seen if self._witness(self._seen) else None

    async def renew(self, ground: Ground) -> None:
        """Every score that needs it is replaced, or none is.

        Raises InfrastructureError, BudgetExhausted, or FatalError for a broken set-up.
        """
        if (witness := self._witness(ground)) is None:
            return
        before = self._trials(witness)
        (evaluated,) = evaluations = await self._evaluate([witness], ground)
        after = self._history.trials_of(evaluated)
        answers = {trial.answer for trial in before}
        new = [trial for trial in after if not (trial.regraded or trial.answer in answers)]
        if new and not all(map(self._bench.is_failure, before)):
            require_an_answer(self._bench, witness.candidate, new)
        stale = (e for e in self._scored() if e is not witness and self._is_stale(e, ground))
        if has_moved := _have_moved(before, after):
            evaluations += await self._evaluate(list(stale), ground)
        elif not new:  # Only the grades are new, so any change is real, and no agent need run.
            free = [each for each in stale if not self._certifier.unrun(each.candidate, ground)]
            evaluations += await self._evaluate(free, ground)
            finished = self._history.finished
            evaluations = [e for e in evaluations if e.score != finished[e.candidate].score]
        elif (evaluated.score or 0.0) <= (witness.score or 0.0) + TOLERANCE:
            return  # The best was in part the luckiest, so a small fall is to be expected.
        if renewals := [(each, self._renewed(each, has_moved)) for each in evaluations]:
            self._store.append(*(event for pair in renewals for event in pair))

    def _witness(self, ground: Ground) -> Finished | None:
        """The one with the best score ever on another ground, unless it has one on this."""
        peaks = self._history.peaks
        witness = max(
            (e for e in self._scored() if e.candidate in peaks or self._is_stale(e, ground)),
            key=lambda each: max(each.score or 0.0, peaks.get(each.candidate, 0.0)),
            default=None,
        )
        return witness if witness and self._is_stale(witness, ground) else None

    def _scored(self) -> list[Finished]:
        finished = self._history.finished.values()
        return [e for e in finished if e.status is Status.ACCEPTED and e.score is not None]

    def _trials(self, finished: Finished) -> list[Tried]:
        return self._history.trials_of(self._history.evaluated[finished.candidate, Split.GATE])

    def _is_stale(self, finished: Finished, ground: Ground) -> bool:
        answers = self._history.answers  # Format 1 has none, and so noted no ground.
        return any(
            each.answer not in answers or Ground(answers[each.answer].ground, each.grader) != ground
            for each in self._trials(finished)
        )

    async def _evaluate(self, several: Sequence[Finished], ground: Ground) -> list[Evaluated]:
        """New scores are worth their trials only if there is room for a child to beat them."""
        names, certifier = [each.candidate for each in several], self._certifier
        if unrun := sum(certifier.unrun(name, ground) for name in names):
            self._bench.budget.require(unrun + certifier.size, SEARCH)
        return [await certifier.evaluate_again(name, ground) for name in names]

    def _renewed(self, evaluated: Evaluated, has_moved: bool) -> Event:
        assert evaluated.score is not None
        view = self._history.views[self._history.finished[evaluated.candidate].generation]
        figures = self._certifier.figures(evaluated, self._history.trials_of(evaluated))
        return Renewed(
            candidate=evaluated.candidate,
            score=evaluated.score,
            view=self._store.ledger.put(attrs.evolve(view, **figures)),
            has_moved=has_moved,
        )


def _have_moved(before: Sequence[Tried], after: Sequence[Tried]) -> bool:
    """By more than the noise of any gate score, which is not worth trials."""
    old, new = task_means(before), task_means(after)
    changes = [new[task] - old[task] for task in old]
    return abs(sum(changes)) > _STANDARD_ERRORS * math.hypot(*changes) + TOLERANCE
