"""`rsihub.report`: what a run shows, with each split apart. The field names are its JSON's."""

import os
from collections.abc import Mapping
from itertools import groupby
from typing import Literal

import attrs

from rsihub.archive import events
from rsihub.archive.artifacts import Snapshot
from rsihub.base.records import SEED, TOLERANCE, Data, Split
from rsihub.evidence.advice import Advice, advice_on
from rsihub.evidence.breakdown import Breakdown
from rsihub.evidence.measurement import Evaluation
from rsihub.evidence.results import Results, SplitResult
from rsihub.evidence.sections import Section
from rsihub.evidence.spending import RoleSpend, TrialSpend, spending_of
from rsihub.evidence.workspace.details import renewed_in
from rsihub.evidence.workspace.reader import Workspace, open
from rsihub.evidence.workspace.summary import Cost, Mishaps, Summary, TrialCounts
from rsihub.measure import stats
from rsihub.measure.sequence import RISK
from rsihub.measure.sides import Sides
from rsihub.slots.results import Table


@attrs.frozen(kw_only=True)
class SealedGain(stats.Gain):
    tasks_to_settle: int | None
    """If inconclusive, about how many fresh tasks would give a verdict. None with no gain."""
    usd_per_point: float | None
    """The whole run's cost for each point. None unless the verdict is improved."""
    carried_over: Literal["yes", "partly", "unproven", "no"] | None
    """Whether the gate gain shows on sealed. None without one."""
    advice: Advice | None
    """If inconclusive."""
    metric: str
    seed: float
    """Its value of the metric, as is `champion`."""
    champion: float
    repetitions: int
    looks: int
    ending: events.Ending
    chance: int
    """Which chance of a false gain this was. The interval allows for the earlier ones."""


@attrs.frozen(kw_only=True)
class Revision:
    """One version of `[operators]`, and the candidates that it made."""

    operators: Data
    note: str
    candidates: tuple[str, ...]


@attrs.frozen(kw_only=True)
class Report:
    """Scores and gains are fractions of 1."""

    state: events.RunState
    champion: str | None
    origin: events.Origin | None
    splits: tuple[SplitResult, ...]
    """Train, gate and sealed."""
    sealed: SealedGain | None
    """None until the present champion has been compared."""
    opened: int
    """By the run, by `evaluate`, and in the runs that it started from."""
    whole_gain: float | None
    """The sum of the contributions. It includes tasks that the search saw, so it proves nothing."""
    cost: Cost
    trials: TrialCounts
    seconds: float
    roles: tuple[RoleSpend, ...]
    trial_roles: tuple[TrialSpend, ...]
    revisions: tuple[Revision, ...]
    evaluations: tuple[Evaluation, ...]
    """What `evaluate` measured here. Their cost is not in `cost`."""
    unscored: tuple[str, ...] = ()
    """Sentences on the gate and sealed tasks that could not be scored."""
    renewed: tuple[str, ...] = ()
    """The candidates whose gate scores were measured again."""
    mishaps: Mishaps | None = None
    breakdown: Breakdown | None = None
    """Of the sealed comparison."""
    tables: Mapping[str, Table] = attrs.field(factory=dict)
    """What the method has published."""

    def split(self, split: Split) -> SplitResult:
        return next(each for each in self.splits if each.split == split)

    def sections(self) -> list[Section]:
        """The tables and sentences that every format shows."""
        from rsihub.evidence.report_sections import sections_of

        return sections_of(self)


def report(workspace: Workspace | str | os.PathLike[str], *, roles: bool = True) -> Report:
    """It runs nothing and changes nothing. Raises UsageError if the folder is no workspace.

    Without `roles` and `trial_roles`, which add up every call and trial, it is quick at any size.
    """
    if not isinstance(workspace, Workspace):
        with open(workspace) as opened:
            return report(opened, roles=roles)
    ledger = workspace.ledger
    with ledger.one_moment():
        status, now, results = workspace.status(), workspace.standing, Results(workspace)
        board, sides = results.compared or (None, None)
        splits = results.splits()
        spent, asked = spending_of(ledger, now.totals) if roles else ((), ())
        shares = [each.contribution for each in splits]
        return Report(
            state=status.state,
            champion=status.champion,
            origin=workspace.created.origin,
            splits=splits,
            sealed=_sealed_gain(splits[1], sides, workspace, status.cost) if sides else None,
            opened=workspace.openings(),
            whole_gain=None if None in shares else sum(filter(None, shares)),
            cost=status.cost,
            trials=status.trials,
            seconds=round(now.seconds, 3),
            roles=spent,
            trial_roles=asked,
            revisions=_revisions(workspace),
            evaluations=tuple(results.evaluations.values()),
            unscored=_unscored(workspace, results, status),
            renewed=renewed_in(workspace),
            mishaps=status.mishaps,
            breakdown=Breakdown.of(board, sides, ledger.find_answer) if board and sides else None,
            tables={name: ledger.get(each.table, Table) for name, each in now.published.items()},
        )


def _unscored(workspace: Workspace, results: Results, status: Summary) -> tuple[str, ...]:
    said = [status.sealed.on_unscored() if status.sealed else ""]
    if left_off := results.left_off_the_gate:
        said.append(
            f"The seed had no score on {len(left_off)} of the gate tasks, which were left out."
        )
    result = workspace.standing.evaluated.get((status.champion or SEED, Split.GATE))
    if result and result.candidate != SEED and result.score is not None:
        wanted = len(results.counted(Split.GATE)) * results.repetitions
        if lost := wanted - len(results.of(result.candidate, Split.GATE).trials):
            said.append(
                f"The champion had no score in {lost} of its gate trials, which counted as 0."
            )
    return tuple(filter(None, said))


def _sealed_gain(gate: SplitResult, sides: Sides, workspace: Workspace, cost: Cost) -> SealedGain:
    compared = workspace.standing.compared
    assert compared is not None
    counted = sides.gain((RISK, RISK))
    gain = attrs.evolve(counted, interval=compared.interval, verdict=compared.verdict)
    improved, is_open = gain.verdict == "improved", gain.verdict == "inconclusive"
    advice = advice_on(workspace) if is_open and compared.champion_id != SEED else None
    carried: Literal["yes", "partly", "unproven", "no"] | None = None
    if gate.gain is not None and gate.gain > TOLERANCE:
        if improved:
            carried = "partly" if gate.gain > gain.interval[1] else "yes"
        else:
            carried = "no" if gain.mean <= 0 or gate.gain > gain.interval[1] else "unproven"
    return SealedGain(
        **attrs.asdict(gain, recurse=False),
        tasks_to_settle=advice.tasks if advice else None,
        advice=advice,
        metric=compared.metric,
        seed=compared.seed,
        champion=compared.champion,
        repetitions=sides.size[1],
        looks=compared.looks,
        ending=compared.ending,
        chance=compared.schedule.chance if compared.schedule else 1,
        usd_per_point=cost.usd / (100 * gain.mean) if improved and cost.usd is not None else None,
        carried_over=carried,
    )


def _revisions(workspace: Workspace) -> tuple[Revision, ...]:
    ledger, history = workspace.ledger, workspace.standing
    notes = {each.recipe: each.note for each in history.revisions}
    snapshots = {
        recipe: ledger.get(recipe, Snapshot)
        for recipe in {opened.recipe for opened in history.opened.values()}
    }
    revisions = []
    for _, group in groupby(history.opened.values(), lambda it: snapshots[it.recipe].operators):
        made = list(group)
        revision = Revision(
            operators=snapshots[made[0].recipe].document.get("operators", {}),
            note=notes.get(made[0].recipe, ""),
            candidates=tuple(each.candidate for each in made),
        )
        revisions.append(revision)
    return tuple(revisions)
