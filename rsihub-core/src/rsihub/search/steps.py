"""One call of an operator: made once, recorded, and read back from the ledger on a resume."""

import time
from collections.abc import Callable
from typing import Any, TypeAlias

from rsihub.archive.events import Failure, Stepped
from rsihub.base.codec import digest
from rsihub.base.errors import BudgetExhausted, FatalError, InfrastructureError
from rsihub.base.records import Reason
from rsihub.measure import disk
from rsihub.measure.opening import Services
from rsihub.recipe.model import Binding
from rsihub.search.certify import Certifier
from rsihub.search.description import agent_of
from rsihub.search.desk.call import OperatorCall
from rsihub.search.desk.commands import Commands
from rsihub.search.desk.lookups import Lookups
from rsihub.search.desk.serving import Desk
from rsihub.search.desk.trials import Trials
from rsihub.search.draft import Closed, Draft, shown_to
from rsihub.search.preflight import Plan
from rsihub.search.results import require_sound
from rsihub.search.workers.host import WorkerDied, checked
from rsihub.search.workers.protocol import BadResult, Done, Raised, describe
from rsihub.slots import dispatch
from rsihub.slots.contexts import Briefing
from rsihub.slots.results import Nomination
from rsihub.slots.table import sees_gate_scores
from rsihub.slots.views import StoredRollout

MoreRequests: TypeAlias = Callable[[OperatorCall, Trials], object]

_REASONS = {
    "Skip": Reason.SKIPPED,
    "Stop": Reason.SKIPPED,
    "BadReply": Reason.MALFORMED,
    "BadResult": Reason.MALFORMED,
    "InfrastructureError": Reason.INFRASTRUCTURE,
    "SetupFailed": Reason.INFRASTRUCTURE,
    "BudgetExhausted": Reason.BUDGET,
    "TimeoutError/core": Reason.OPERATOR_TIMEOUT,
}
_NOT_FAILURES = ("Skip", "Stop", "BadReply", "SetupFailed", "BudgetExhausted")


class Steps:
    def __init__(self, plan: Plan, services: Services, certifier: Certifier) -> None:
        self._plan = plan
        self._services = services
        self._certifier = certifier
        self._store = services.bench.store
        self._agent = agent_of(plan.recipe)

    async def take(
        self,
        draft: Draft,
        binding: Binding,
        hook: str | None = None,
        more: MoreRequests | None = None,
    ) -> Any:
        """The operator's result, checked. After mutate, the draft has its tree. Raises Closed."""
        hook = hook or binding.slot
        key = digest([hook, binding.fingerprint, draft.surface, draft.view.status])[:16]
        draft.reach(binding.slot)
        stepped = self._recorded(draft, key) or await self._make(
            OperatorCall(self._store, draft, binding), hook, key, more
        )
        return self._absorb(draft, stepped)

    def give(self, draft: Draft, binding: Binding, hook: str, result: object) -> None:
        """Record what a `search` operator has decided in the place of another slot."""
        put, key = self._store.ledger.put, digest([hook, result])[:16]
        used = result.trials if isinstance(result, StoredRollout) else ()
        if not self._recorded(draft, key):
            self._store.append(
                Stepped(
                    candidate=draft.id,
                    index=draft.steps,
                    key=key,
                    hook=hook,
                    operator=binding.name,
                    binding=binding.key,
                    result=put(result),
                    trials=put(used) if used else None,
                )
            )
        draft.steps += 1

    def _recorded(self, draft: Draft, key: str) -> Stepped | None:
        recorded = self._store.history.steps[draft.id][draft.steps : draft.steps + 1]
        if not recorded or recorded[0].key != key:
            return None
        # The budget may have been raised since, and its old refusal would end the search.
        failure = recorded[0].failure
        return None if failure and failure.reason is Reason.BUDGET else recorded[0]

    def _absorb(self, draft: Draft, stepped: Stepped) -> Any:
        ledger = self._store.ledger
        draft.steps += 1
        draft.use(ledger.get(stepped.trials, list[str]) if stepped.trials else ())
        if stepped.failure:
            raise Closed(stepped.failure)
        if stepped.tree:
            draft.update(tree=stepped.tree)
        return ledger.get(stepped.result, _result_type(stepped.hook)) if stepped.result else None

    async def _make(
        self, call: OperatorCall, hook: str, key: str, more: MoreRequests | None
    ) -> Stepped:
        draft, binding, began = call.draft, call.binding, time.monotonic()
        done, result, tree, failure = Done(), None, None, None
        try:
            done = await self._converse(call, hook, self._desk(call, more))
            self._require_room(call)
            if done.raised:
                raise Closed(_failure(binding, done.raised))
            accepted = checked(done.result, _result_type(hook), "its result")
            require_sound(accepted, self._store.history, self._certifier.tasks, draft)
            result = accepted
            if call.edits:
                tree = call.capture(result.within)
        except Closed as closed:
            failure = closed.failure
        except BudgetExhausted as error:
            failure = Closed.at_budget(error).failure
        except (BadResult, InfrastructureError, WorkerDied) as error:
            failure = _failure(binding, describe(error))
        put = self._store.ledger.put
        trajectories = (session.trajectory() for session in call.sessions)
        stepped = Stepped(
            candidate=draft.id,
            index=draft.steps,
            key=key,
            hook=hook,
            operator=binding.name,
            binding=binding.key,
            result=None if result is None else put(result),
            failure=failure,
            tree=tree,
            state=put(done.state) if done.state else None,
            trials=put(call.used) if call.used else None,
            trajectories=tuple(put(each) for each in trajectories if each),
            printed=put(printed) if (printed := draft.lane.worker(binding).printed) else None,
            tally=call.tally,
            seconds=round(time.monotonic() - began, 4),
        )
        nominee = result.candidate if isinstance(result, Nomination) else None
        is_news = nominee != self._store.history.nominee
        self._store.append(stepped, *self._certifier.nomination(nominee if is_news else None))
        return stepped

    def _desk(self, call: OperatorCall, more: MoreRequests | None) -> Desk:
        recipe, lookups = (
            self._plan.recipe,
            Lookups(call, self._plan.train_tasks, self._plan.recipe.tasks.scorer.instance),
        )
        trials = Trials(call, recipe, self._services.bench, self._certifier, lookups)
        counters = [
            lookups,
            trials,
            Commands(call, recipe, self._services, self._plan.train_tasks.values()),
        ]
        return Desk(call.binding.slot, *counters, *([more(call, trials)] if more else []))

    async def _converse(self, call: OperatorCall, hook: str, desk: Desk) -> Done:
        draft, binding = call.draft, call.binding
        history, worker = self._store.history, draft.lane.worker(binding)
        sees_gate = sees_gate_scores(binding.slot, binding.instance)
        news = [
            shown_to(view, history.finished[view.id].private, sees_gate)
            for view in history.views[worker.knows : draft.visible]
        ]
        briefing = self._briefing(call, hook, sees_gate)
        with call.cleanup:
            async with self._services.bench.budget.within_hours(draft.id):
                try:
                    return await worker.call(binding, hook, briefing, news, desk.serve, call.clock)
                except TimeoutError:
                    for session in call.sessions[-1:]:
                        session.raise_failure(timed_out=True)
        message = f"it was stopped at its time limit of {binding.limits.timeout_s:g} s"
        return Done(raised=Raised(kind="TimeoutError/core", message=message))

    def _require_room(self, call: OperatorCall) -> None:
        """On a full disk the step is not recorded, unless its own edit was what filled it."""
        scratch = self._services.sandbox.scratch
        if not disk.is_full(scratch):
            return
        if call.edits:
            call.draft.lane.working_copy.restore({})
        if disk.is_full(scratch):
            raise FatalError(f"{disk.describe_full(scratch)} Then run the same command again.")
        raise InfrastructureError("its edit filled the disk")

    def _briefing(self, call: OperatorCall, hook: str, sees_gate: bool) -> Briefing:
        recipe, draft, binding = self._plan.recipe, call.draft, call.binding
        return Briefing(
            seed=recipe.experiment.seed,
            generations=recipe.experiment.generations,
            step=f"{binding.key}/{hook}/{len(draft.repairs)}",
            candidate=shown_to(draft.view, draft.private, sees_gate),
            surface=draft.surface,
            default_model=recipe.operator_model,
            gate_tasks=len(self._certifier.tasks),
            repetitions=recipe.evaluator.repetitions,
            command=recipe.target.command,
            agent=self._agent,
            repairs=draft.repairs,
            scratch=draft.lane.scratch(binding),
            workdir=draft.lane.working_copy.path if call.edits else None,
            budget=draft.budget,
            proposals=draft.proposals,
        )


def _result_type(hook: str) -> Any:
    return StoredRollout if hook == "rollout" else dispatch.signature(hook)[1]


def _failure(binding: Binding, raised: Raised) -> Failure:
    reason = _REASONS.get(raised.kind, Reason.OPERATOR_ERROR)
    is_unexpected = reason is Reason.OPERATOR_ERROR and raised.place
    origin = f" ({raised.kind} at {raised.place})" if is_unexpected else ""
    return Failure(
        reason=reason,
        detail=f"{binding.name}: {raised.message[:4000]}{origin[:200]}",
        cause=None if raised.kind in _NOT_FAILURES else f"{binding.key} {raised.kind:.80}",
        private=sees_gate_scores(binding.slot, binding.instance),
        stop=raised.kind in ("Stop", "BudgetExhausted"),
    )
