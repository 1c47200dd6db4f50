"""One candidate, from the choice of its parents to its lessons."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from statistics import fmean
from typing import Any

from rsihub.archive.events import Committed, Failure
from rsihub.archive.trees import changed_paths
from rsihub.base.errors import BudgetExhausted, InfrastructureError, SetupFailed
from rsihub.base.records import Reason, Status
from rsihub.measure.bench import Bench
from rsihub.recipe.model import Binding, Recipe
from rsihub.search.certify import Certifier
from rsihub.search.draft import IN_EVALUATION, Closed, Draft
from rsihub.search.placeholders import lost_placeholders
from rsihub.search.results import uncertified
from rsihub.search.steps import Steps
from rsihub.slots.dispatch import hooks_of
from rsihub.slots.results import (
    Annotations,
    Decision,
    Evidence,
    Mutation,
    Proposal,
    Reflection,
    Screening,
    Selection,
    Verdict,
)
from rsihub.slots.table import sees_gate_scores
from rsihub.slots.views import Candidate, Repair, StoredRollout


class Transaction:
    """Each public method leaves the draft with its status. Only a FatalError escapes."""

    def __init__(
        self, recipe: Recipe, bench: Bench, steps: Steps, certifier: Certifier, draft: Draft
    ) -> None:
        self._recipe = recipe
        self._operators = recipe.operators
        self._store = bench.store
        self._budget = bench.budget
        self._steps = steps
        self._certifier = certifier
        self._draft = draft

    async def run(self) -> None:
        async with self._to_the_end():
            await self._select()
            await self._rollout()
            await self._edit()
            await self._evaluate_and_gate(self._commit())

    async def propose(self, proposal: Proposal) -> None:
        """For a `search` operator, which stands in for select, rollout and gate."""
        async with self._to_the_end():
            self._give(Selection(proposal.base, plan=proposal.plan))
            shown = StoredRollout(trials=proposal.shown)
            self._steps.give(self._draft, self._only("search"), "rollout", shown)
            await self._edit()
            self._commit()
            self._draft.update(status=Status.PROPOSED, staged_score=None)

    async def adopt(self, made: Candidate) -> None:
        """Accept a tree that a `search` operator has composed."""
        async with self._to_the_end():
            self._give(Selection(made.parents))
            self._draft.update(tree=made.tree, summary=made.summary, staged_score=made.staged_score)
            self._note_changes()
            self._commit()
            self._draft.update(status=Status.ACCEPTED)

    @asynccontextmanager
    async def _to_the_end(self) -> AsyncIterator[None]:
        try:
            yield
        except Closed as closed:
            self._close(closed.failure)
        await self._record()
        await self._reflect()
        self._draft.reach(None)

    def _give(self, selection: Selection) -> None:
        self._steps.give(self._draft, self._only("search"), "select", selection)
        self._draft.update(parents=selection.parents, plan=selection.plan)

    async def _edit(self) -> None:
        await self._analyze()
        await self._mutate()
        while not await self._review():
            await self._mutate()

    async def _select(self) -> None:
        draft = self._draft
        selection: Selection = await self._steps.take(draft, self._only("select"))
        draft.update(parents=selection.parents, plan=selection.plan)
        draft.probe = selection.probe

    async def _rollout(self) -> None:
        await self._steps.take(self._draft, self._only("rollout"))

    async def _analyze(self) -> None:
        draft = self._draft
        for analyzer in self._operators["analyze"]:
            evidence: Evidence = await self._steps.take(draft, analyzer)
            draft.surface = draft.surface.narrowed(evidence.within)
        draft.surface = draft.surface.narrowed(self._only("mutate").limits.surface)

    async def _mutate(self) -> None:
        draft = self._draft
        self._require_room_to_evaluate()
        mutation: Mutation = await self._steps.take(draft, self._only("mutate"))
        draft.update(summary=mutation.summary)
        self._note_changes()
        for parent in self._parents:
            if parent.tree == draft.view.tree:
                raise Closed.because(Reason.UNCHANGED, f"its files are those of {parent.id}")

    def _note_changes(self) -> None:
        files, before, after = (
            self._store.repository.files,
            self._parents[0].tree,
            self._draft.view.tree,
        )
        assert before is not None and after is not None  # noqa: PT018
        self._draft.update(changed=tuple(changed_paths(files(before), files(after))))

    def _require_room_to_evaluate(self) -> None:
        """The rollout may have used it up. A mutation that is already paid for goes on."""
        draft = self._draft
        if len(self._store.history.steps[draft.id]) <= draft.steps:
            try:
                self._budget.require(self._certifier.size, draft.id)
            except BudgetExhausted as error:
                raise Closed.at_budget(error) from None

    async def _review(self) -> bool:
        """False if the candidate goes back to mutate."""
        draft, store = self._draft, self._store
        seed, listed = store.history.views[0].tree, self._recipe.experiment.placeholders
        assert seed is not None and draft.view.tree is not None  # noqa: PT018
        if lost := lost_placeholders(store.repository, seed, draft.view.tree, listed):
            self._send_back("placeholders", Reason.INVALID, Verdict.repair(lost))
            return False
        for reviewer in (*self._operators["validate"], *self._operators["novelty"]):
            verdict: Verdict = await self._steps.take(draft, reviewer)
            if verdict.action == "stage":
                trials = self._store.history.recorded
                mean = fmean(trials[trial].score for trial in verdict.trials)
                draft.update(staged_score=mean * verdict.scale)
            elif verdict.action != "accept":
                reason = Reason.INVALID if reviewer.slot == "validate" else Reason.DUPLICATE
                self._send_back(reviewer.name, reason, verdict)
                return False
        return True

    def _send_back(self, reviewer: str, reason: Reason, verdict: Verdict) -> None:
        draft = self._draft
        draft.update(staged_score=None)
        repairs_left = self._recipe.experiment.repairs - len(draft.repairs)
        reason = Reason.NO_BETTER if verdict.action == "no_better" else reason
        if verdict.action in ("reject", "no_better") or not repairs_left:
            raise Closed.because(reason, f"{reviewer}: {verdict.feedback[:4000]}")
        draft.repairs += (Repair(operator=reviewer, feedback=verdict.feedback),)
        if verdict.action == "restart":
            draft.update(tree=None, changed=())

    def _commit(self) -> Committed:
        committed = self._certifier.commit(self._draft.view)
        self._draft.commit = committed.commit
        self._draft.reach("gate")
        return committed

    async def _evaluate_and_gate(self, committed: Committed) -> None:
        draft = self._draft
        rejection = await self._evaluate(committed) if draft.view.staged_score is None else None
        decision: Decision = rejection or await self._steps.take(draft, self._only("gate"))
        draft.update(status=Status.ACCEPTED if decision.accept else Status.REJECTED)
        draft.explanation = decision.explanation[:4000]

    async def _evaluate(self, committed: Committed) -> Decision | None:
        """A rejection, if that was settled before the evaluation was complete."""
        draft, gate, screening = self._draft, self._only("gate"), Screening()
        if gate.around or "screen" in hooks_of(gate.instance):
            screening = await self._steps.take(draft, gate, "screen")
        if screening.reject is not None:
            return Decision(False, screening.reject)
        try:
            evaluated = await self._certifier.evaluate(committed, self._parents[0], screening)
        except BudgetExhausted as error:
            raise Closed.at_budget(error) from None
        except InfrastructureError as error:
            cause = None if isinstance(error, SetupFailed) else IN_EVALUATION
            raise Closed.because(
                Reason.INFRASTRUCTURE, error.in_full(), cause=cause, private=True
            ) from None
        if evaluated.score is None:
            draft.bound = evaluated.bound
            bar = f"{'more than' if screening.strict else 'at least'} {screening.floor:.1%}"
            said = f"stopped early: it could not score above {draft.bound:.1%}, and needed {bar}"
            return Decision(False, said)
        self._certifier.enter(evaluated, draft)
        too_dear = self._certifier.too_dear(committed.tree)
        return Decision(False, too_dear) if too_dear else None

    async def _record(self) -> None:
        draft = self._draft
        for recorder in self._operators["record"]:
            annotations: Annotations = await self._afterwards(recorder) or Annotations()
            values = uncertified(annotations.values)
            if sees_gate_scores("record", recorder.instance):
                draft.private += tuple(values)
            draft.nominee = annotations.nominate or draft.nominee
            draft.update(
                annotations={**draft.view.annotations, **values},
                retires=draft.view.retires + annotations.retire,
            )

    async def _reflect(self) -> None:
        draft = self._draft
        for reflector in self._operators["reflect"]:
            reflection: Reflection = await self._afterwards(reflector) or Reflection()
            draft.stop = draft.stop or reflection.stop
            draft.nominee = reflection.nominate or draft.nominee
            draft.update(
                lessons=draft.view.lessons + reflection.lessons,
                retires=draft.view.retires + reflection.retire,
            )

    async def _afterwards(self, binding: Binding) -> Any:
        """A step after the decision. Its failure is noted, and undoes nothing that was paid for."""
        draft = self._draft
        try:
            return await self._steps.take(draft, binding)
        except Closed as closed:
            failure = closed.failure
            draft.stop = draft.stop or (failure.detail if failure.stop else None)
            if failure.reason not in (Reason.BUDGET, Reason.SKIPPED):
                draft.failure = draft.failure or failure
            return None

    def _close(self, failure: Failure) -> None:
        draft = self._draft
        draft.failure = failure
        draft.stop = failure.detail if failure.stop else draft.stop
        detail = "" if failure.private else failure.detail
        draft.update(status=Status.CLOSED, reason=failure.reason, detail=detail)

    def _only(self, slot: str) -> Binding:
        return self._operators[slot][0]

    @property
    def _parents(self) -> list[Candidate]:
        history = self._store.history
        return [
            history.views[history.finished[each].generation] for each in self._draft.view.parents
        ]
