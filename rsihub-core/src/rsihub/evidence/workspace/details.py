"""What `rsihub show` reports of one candidate."""

from collections.abc import Sequence
from typing import Any

import attrs

from rsihub.archive import events
from rsihub.archive.artifacts import Contract
from rsihub.archive.history import add_to
from rsihub.archive.ledger import Ledger
from rsihub.archive.reading import StoredRun
from rsihub.base.records import Data, Outcome, Split
from rsihub.evidence.workspace.summary import CandidateSummary, Cost
from rsihub.slots.views import Candidate


@attrs.frozen(kw_only=True)
class Step:
    hook: str
    operator: str
    seconds: float
    result: Data | None
    failure: str | None
    trials: tuple[str, ...]
    """The ids of those that it used."""
    trajectories: tuple[events.Artifact, ...]
    printed: str = ""
    """The end of what it printed or logged."""


@attrs.frozen(kw_only=True)
class TaskResult:
    """A trial with its texts, for people."""

    split: Split
    task: str
    repetition: int
    score: float
    outcome: Outcome
    output: str
    feedback: str

    @classmethod
    def of(cls, trial: events.Tried, ledger: Ledger) -> "TaskResult":
        details = ledger.details(trial)
        return cls(
            split=trial.split,
            task=trial.task,
            repetition=trial.repetition,
            score=trial.score,
            outcome=trial.outcome,
            output=details.output,
            feedback=details.feedback,
        )


@attrs.frozen(kw_only=True)
class Details(CandidateSummary):
    summary: str
    changed: tuple[str, ...]
    annotations: Data
    lessons: tuple[str, ...]
    contract: Contract | None
    steps: tuple[Step, ...]
    trials: tuple[TaskResult, ...]
    """Of its gate and sealed evaluations."""
    lost: tuple[events.Lost, ...]
    cost: Cost
    """Of its transaction."""


def details_of(workspace: StoredRun, candidate: CandidateSummary, trials: bool = True) -> Details:
    ledger, name = workspace.ledger, candidate.id
    finished = workspace.standing.finished.get(name)
    view = ledger.get(finished.view, Candidate) if finished else Candidate(id=name, generation=0)
    committed = workspace.standing.committed.get(name)
    steps, totals = steps_of(workspace, name), events.Totals()
    for called in ledger.entries(events.Called, candidate=name):
        totals = add_to(totals, called.event)
    return Details(
        **attrs.asdict(candidate, recurse=False),
        summary=view.summary or _last_summary(steps),
        changed=view.changed,
        annotations=view.annotations,
        lessons=view.lessons,
        contract=ledger.get(committed.contract, Contract) if committed else None,
        steps=steps,
        trials=_trials(workspace, name) if trials else (),
        lost=_lost(workspace, name, view.tree),
        cost=Cost.of(totals),
    )


def _last_summary(steps: Sequence[Step]) -> str:
    """For a candidate that has not finished, or whose edit was refused."""
    results = (step.result or {} for step in reversed(steps) if step.hook == "mutate")
    return next((str(each["summary"]) for each in results if each.get("summary")), "")


def _lost(workspace: StoredRun, name: str, tree: str | None) -> tuple[events.Lost, ...]:
    """In its transaction, and of its files wherever else they ran."""
    every = (entry.event for entry in workspace.ledger.entries(events.Lost))
    return tuple(each for each in every if name == each.candidate or tree == each.tree)


def steps_of(workspace: StoredRun, name: str) -> tuple[Step, ...]:
    steps: list[events.Stepped] = []
    for entry in workspace.ledger.entries(events.Stepped, candidate=name):
        steps[entry.event.index :] = [entry.event]
    return tuple(
        Step(
            hook=step.hook,
            operator=step.operator,
            seconds=step.seconds,
            result=workspace.ledger.get(step.result, dict[str, Any]) if step.result else None,
            failure=step.failure.detail if step.failure else None,
            trials=tuple(workspace.ledger.get(step.trials, list[str])) if step.trials else (),
            trajectories=step.trajectories,
            printed=workspace.ledger.get(step.printed, str) if step.printed else "",
        )
        for step in steps
    )


def _trials(workspace: StoredRun, name: str) -> tuple[TaskResult, ...]:
    trials = (t for split in Split for t in workspace.certified_trials(name, split) or ())
    return tuple(TaskResult.of(trial, workspace.ledger) for trial in trials)


def renewed_in(workspace: StoredRun) -> tuple[str, ...]:
    """The candidates whose gate scores were measured again."""
    renewed = {entry.event.candidate for entry in workspace.ledger.entries(events.Renewed)}
    return tuple(name for name in workspace.standing.finished if name in renewed)
