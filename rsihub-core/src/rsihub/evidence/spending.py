"""Where a run's money, trials and time went."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import attrs

from rsihub.archive import events
from rsihub.archive.history import sealed_trials_run
from rsihub.archive.ledger import Ledger, Sum
from rsihub.archive.reading import StoredRun
from rsihub.evidence.workspace.summary import Cost


@attrs.frozen(kw_only=True)
class RoleSpend:
    role: str
    """`agent`, `scorer`, `driver`, or an operator's slot."""
    cost: Cost
    """Of its own model calls. The roles' costs add up to the run's."""
    seconds: float
    """Summed over work that may overlap. An operator's includes the trials that it waited for."""


@attrs.frozen(kw_only=True)
class TrialSpend:
    role: str
    """Who asked for them: an operator's slot, or `sealed`."""
    trials: int
    """Run, not reused."""
    usd: float | None
    """The part of the agent's and the scorer's cost that their scored attempts took."""
    seconds: float


def search_trials_used(run: StoredRun) -> int:
    """What counts against `budget.search_trials`."""
    totals = run.standing.totals
    return totals.trials_run + totals.trials_unscored - sealed_trials_run(run.ledger)


def spending_of(
    ledger: Ledger, totals: events.Totals
) -> tuple[tuple[RoleSpend, ...], tuple[TrialSpend, ...]]:
    steps = [entry.event for entry in ledger.entries(events.Stepped)]
    slots = {(step.candidate, str(step.index)): _slot(step) for step in steps}
    groups: defaultdict[str, list[Sum]] = defaultdict(list)
    for each in ledger.sums(events.Tried, ("request", "split", "regraded"), ("usd", "seconds")):
        request, split, is_regraded = each.keys
        if not is_regraded:
            # A request is named by its candidate, then by its step or else by its split.
            candidate, place = request.split("/")[:2]
            groups[slots.get((candidate, place), split)].append(each)
    seconds = defaultdict(float, agent=sum(_total(sums, "seconds") for sums in groups.values()))
    for step in steps:
        seconds[_slot(step)] += step.seconds
    return _by_role(ledger, seconds), _trials_by_role(groups, totals.trials_run)


def _by_role(ledger: Ledger, timed: Mapping[str, float]) -> tuple[RoleSpend, ...]:
    calls: dict[str, list[Sum]] = {role: [] for role in timed}
    figures = ("call.input_tokens", "call.output_tokens", "call.usd", "call.seconds")
    for each in ledger.sums(events.Called, ("call.role", "call.cut"), figures):
        calls.setdefault(each.keys[0], []).append(each)
    return tuple(
        RoleSpend(
            role=role,
            cost=Cost.of(
                events.Totals(
                    calls=sum(each.events for each in sums),
                    input_tokens=round(_total(sums, "call.input_tokens")),
                    output_tokens=round(_total(sums, "call.output_tokens")),
                    known_usd=_total(sums, "call.usd"),
                    unpriced_calls=sum(it.missing["call.usd"] for it in sums if not it.keys[1]),
                    cut_calls=sum(each.events for each in sums if each.keys[1]),
                )
            ),
            seconds=round(timed.get(role, _total(sums, "call.seconds")), 3),
        )
        for role, sums in calls.items()
    )


def _trials_by_role(groups: Mapping[str, Sequence[Sum]], run: int) -> tuple[TrialSpend, ...]:
    """They add up to `run`, which includes those that an early stop broke off."""
    counts = Counter({role: sum(each.events for each in sums) for role, sums in groups.items()})
    if broken_off := run - counts.total():
        counts["search" if "search" in counts else "gate"] += broken_off
    return tuple(
        TrialSpend(
            role=role,
            trials=count,
            usd=None
            if any(each.missing["usd"] for each in groups.get(role, ()))
            else round(_total(groups.get(role, ()), "usd"), 10),
            seconds=round(_total(groups.get(role, ()), "seconds"), 3),
        )
        for role, count in counts.items()
    )


def _total(sums: Sequence[Sum], field: str) -> float:
    return math.fsum(each.totals[field] for each in sums)


def _slot(step: events.Stepped) -> str:
    return "gate" if step.hook == "screen" else step.hook
