"""What the outer agent is shown: no more than a mutator may see."""

import attrs

from rsihub.archive.store import Store
from rsihub.base.records import Data, Reason, Split, Status
from rsihub.evidence.workspace.summary import Cost
from rsihub.search.draft import shown_to
from rsihub.search.preflight import Plan
from rsihub.search.rounds import proposals_made
from rsihub.slots.views import StoredRollout
from rsihub.toolkit.text import clip

_MOST_FAILURES = 10
_MAX_TEXT, _MAX_DIFF = 1000, 10_000


@attrs.frozen(kw_only=True)
class Attempt:
    id: str
    parents: tuple[str, ...]
    status: Status
    reason: Reason | None
    detail: str
    """Why it was closed, where that can reveal nothing of the gate split."""
    score: float | None
    """Its total on the gate split. None unless that was completed."""
    summary: str


@attrs.frozen(kw_only=True)
class TrainFailure:
    input: str
    expected: str | None
    output: str
    feedback: str


@attrs.frozen(kw_only=True)
class StepOutcome:
    """The field names are those of `rsihub step`'s JSON."""

    candidate: Attempt | None
    """What this step made. None if the search could make no more."""
    diff: str
    train_score: float | None
    """The mean of its rollout, which ran the parent."""
    train_failures: tuple[TrainFailure, ...]
    champion: str | None
    history: tuple[Attempt, ...]
    operators: Data
    generations_left: int
    budget: Data
    trials: int
    cost: Cost
    done: bool
    """There will be no further candidate, so `--finish` is next."""
    message: str


def outcome_of(plan: Plan, store: Store, made: str | None, stop: str | None) -> StepOutcome:
    history, ledger = store.history, store.ledger
    views = {
        view.id: shown_to(view, history.finished[view.id].private, sees_gate_scores=False)
        for view in history.views
    }
    attempts = {
        name: Attempt(
            id=name,
            parents=view.parents,
            status=view.status,
            reason=view.reason,
            detail=clip(view.detail, _MAX_TEXT),
            score=view.score,
            summary=clip(view.summary, _MAX_TEXT),
        )
        for name, view in views.items()
    }
    trials = [
        history.trials[trial]
        for step in history.steps.get(made or "", ())
        if step.hook == "rollout" and step.result
        for trial in ledger.get(step.result, StoredRollout).trials
    ]
    tasks, failures = {task.id: task for task in plan.tasks[Split.TRAIN]}, []
    for trial in [each for each in trials if each.score < 1][:_MOST_FAILURES]:
        task, details = tasks[trial.task], ledger.details(trial)
        failures.append(
            TrainFailure(
                input=clip(task.input, _MAX_TEXT),
                expected=task.expected and clip(task.expected, _MAX_TEXT),
                output=clip(details.output, _MAX_TEXT),
                feedback=clip(details.feedback, _MAX_TEXT),
            )
        )
    diff = ""
    if made and (tree := views[made].tree):
        diff = store.repository.diff(history.committed[views[made].parents[0]].tree, tree)
    is_driven = bool(plan.recipe.operators["search"])  # It says itself when it is done.
    made_so_far = proposals_made(history, len(views)) if is_driven else len(views) - 1
    left = max(0, plan.recipe.experiment.generations - made_so_far)
    failed = (each.failure for each in history.finished.values())
    if any(failure and failure.private and failure.detail == stop for failure in failed):
        stop = "an operator ended the search"
    return StepOutcome(
        candidate=attempts[made] if made else None,
        diff=clip(diff, _MAX_DIFF),
        train_score=sum(trial.score for trial in trials) / len(trials) if trials else None,
        train_failures=tuple(failures),
        champion=history.champion,
        history=tuple(attempts.values()),
        operators=plan.recipe.document.get("operators", {}),
        generations_left=left,
        budget=plan.recipe.document.get("budget", {}),
        trials=history.totals.trials_run,
        cost=Cost.of(history.totals),
        done=bool(stop) or not (plan.recipe.experiment.generations if is_driven else left),
        message=stop or "",
    )
