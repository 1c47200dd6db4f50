"""What `rsihub status` reports. The field names are those of its JSON."""

from collections import Counter
from collections.abc import Sequence

import attrs

from rsihub.archive import events
from rsihub.archive.events import RunState, Totals
from rsihub.base.records import Outcome, Reason, Split, Status
from rsihub.base.text import counted
from rsihub.evidence.sections import Figure, dollars

_CLOSURES = {
    Reason.SURFACE: ("edit not allowed", "Its edit broke the rules of `[surface]`."),
    Reason.UNCHANGED: ("changed nothing", "Its files are the same as a parent's."),
    Reason.INVALID: ("failed a check", "A check of its edit failed before the gate."),
    Reason.DUPLICATE: ("not new", "Its edit was too like an earlier one."),
    Reason.NO_BETTER: ("no better", "It did no better than its parent in a test before the gate."),
    Reason.OPERATOR_ERROR: ("operator failed", "One of the method's operators failed."),
    Reason.OPERATOR_TIMEOUT: ("operator too slow", "One of the method's operators timed out."),
    Reason.MALFORMED: ("unusable reply", "An operator or its model gave an unusable reply."),
    Reason.INFRASTRUCTURE: ("could not be run", "The machine or the provider failed, not it."),
    Reason.BUDGET: ("out of budget", "The budget ran out before it had a result."),
    Reason.SKIPPED: ("skipped", "The method chose to make no candidate here."),
}


@attrs.frozen(kw_only=True)
class CandidateSummary:
    id: str
    parents: tuple[str, ...] = ()
    commit: str | None = None
    status: Status = Status.RUNNING
    reason: Reason | None = None
    score: float | None = None
    """None unless the gate split was completed."""
    bound: float | None = None
    """After an early stop, the most that the score could have been."""
    staged_score: float | None = None
    detail: str = ""
    """Why it was closed, or what the gate said."""

    @property
    def fate(self) -> str:
        """Its status or, if it was closed, the reason, in a few words for people."""
        return _CLOSURES[self.reason][0] if self.reason else self.status.value

    @property
    def closure(self) -> str:
        """The reason as a sentence, or nothing if it was not closed."""
        return _CLOSURES[self.reason][1] if self.reason else ""

    @classmethod
    def of(cls, finished: events.Finished) -> "CandidateSummary":
        failure, is_closed = finished.failure, finished.status is Status.CLOSED
        afterwards = f" (afterwards, {failure.detail})" if failure else ""
        return cls(
            id=finished.candidate,
            parents=finished.parents,
            commit=finished.commit,
            status=finished.status,
            reason=failure.reason if failure and is_closed else None,
            score=finished.score,
            bound=finished.bound,
            staged_score=finished.staged_score,
            detail=failure.detail if failure and is_closed else finished.explanation + afterwards,
        )


@attrs.frozen(kw_only=True)
class TrialCounts:
    run: int
    reused: int
    skipped: int
    unscored: int
    """Started, then lost to an interruption or a failure."""

    @classmethod
    def of(cls, totals: Totals) -> "TrialCounts":
        return cls(
            run=totals.trials_run,
            reused=totals.trials_reused,
            skipped=totals.trials_skipped,
            unscored=totals.trials_unscored,
        )


@attrs.frozen(kw_only=True)
class Cost:
    usd: float | None
    """None if an answered call had no price or no usage."""
    calls: int
    input_tokens: int
    output_tokens: int
    known_usd: float
    unknown_calls: int
    """The calls that `known_usd` leaves out, those that broke off included."""

    @classmethod
    def of(cls, totals: Totals) -> "Cost":
        known = round(totals.known_usd, 10)
        return cls(
            usd=None if totals.unpriced_calls else known,
            calls=totals.calls,
            input_tokens=totals.input_tokens,
            output_tokens=totals.output_tokens,
            known_usd=known,
            unknown_calls=totals.unpriced_calls + totals.cut_calls,
        )

    @property
    def figure(self) -> Figure:
        return Figure(self.usd, str(self))

    def __str__(self) -> str:
        known = str(dollars(self.known_usd))
        if not self.unknown_calls:
            return known
        unknown = f"{counted(self.unknown_calls, 'call')} of unknown cost"
        return f"{known} plus {unknown}" if self.known_usd else unknown


@attrs.frozen(kw_only=True)
class Sealed:
    tasks: int
    seed: float
    champion: float
    interval: tuple[float, float]
    """Of the gain. It holds at 95% or more, whenever the comparison stopped."""
    verdict: str
    opened: int
    left_out: tuple[str, ...] = ()
    """The tasks on which neither could be scored. `tasks` counts the rest."""
    one_sided: tuple[str, ...] = ()
    """Those on which one could not, which count against the gain."""
    metric: str = "mean"
    repetitions: int = 1
    looks: int = 1
    ending: events.Ending = "complete"
    """Why it took no further look."""

    def on_unscored(self) -> str:
        """A sentence, or nothing if every trial has a score."""
        said = []
        for tasks, fate in (
            (self.left_out, "left out, as neither side could be scored"),
            (self.one_sided, "counted against the gain, as one side could not be scored"),
        ):
            if tasks:
                count = f"{len(tasks)} sealed tasks were" if tasks[1:] else "1 sealed task was"
                said.append(f"{count} {fate} ({', '.join(tasks[:5])}{', ...' * (len(tasks) > 5)}).")
        return " ".join(said)


@attrs.frozen(kw_only=True)
class MishapCounts:
    """Of one agent's trials."""

    trials: int
    crashes: int
    timeouts: int
    cut_off: int
    """In these, a reply of the model ended at the token limit."""
    capped: int

    @classmethod
    def of(cls, trials: Sequence[events.Tried]) -> "MishapCounts":
        outcomes = Counter(trial.outcome for trial in trials)
        return cls(
            trials=len(trials),
            crashes=outcomes[Outcome.CRASHED],
            timeouts=outcomes[Outcome.TIMEOUT],
            cut_off=sum(trial.cut_off for trial in trials),
            capped=outcomes[Outcome.CAPPED],
        )

    def __str__(self) -> str:
        counts = (
            f"crashes {self.crashes}, time-outs {self.timeouts}, cut-off replies {self.cut_off}"
        )
        capped = f", over the cap {self.capped}" * bool(self.capped)
        return f"{counts}{capped} in {self.trials} trials"


@attrs.frozen(kw_only=True)
class Mishaps:
    split: Split
    """Sealed once there is a verdict, and until then gate."""
    seed: MishapCounts
    champion: MishapCounts


@attrs.frozen(kw_only=True)
class Summary:
    state: RunState
    message: str
    """Why the run failed, or ended before its last generation."""
    sandbox: str | None
    champion: str | None
    candidates: tuple[CandidateSummary, ...]
    trials: TrialCounts
    cost: Cost
    sealed: Sealed | None
    """None until the present champion has been compared."""
    mishaps: Mishaps | None = None
