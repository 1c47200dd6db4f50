"""What the outer agent is shown: no more than a mutator may see."""

import attrs

from rsihub.archive.store import Store
from rsihub.base.records import Data
from rsihub.evidence.workspace.summary import Cost
from rsihub.search.desk.lookups import with_content
from rsihub.search.draft import shown_to
from rsihub.search.preflight import Plan
from rsihub.search.rounds import proposals_made
from rsihub.slots.views import Candidate, StoredRollout, Trial
from rsihub.toolkit.text import clip

_MOST_FAILURES = 10
_MAX_TEXT, _MAX_DIFF = 1000, 10_000
_IN_BRIEF: dict[type, tuple[str, ...]] = {
    Candidate: ("id", "parents", "status", "reason", "detail", "score", "summary"),
    Trial: ("input", "expected", "output", "feedback"),
}


@attrs.frozen(kw_only=True)
class StepOutcome:
    """The field names are those of `rsihub step`'s JSON."""

    candidate: Candidate | None
    """What this step made. None if the search could make no more."""
    diff: str
    train_score: float | None
    """The mean of its rollout, which ran the parent."""
    train_failures: tuple[Trial, ...]
    champion: str | None
    history: tuple[Candidate, ...]
    operators: Data
    generations_left: int
    budget: Data
    trials: int
    cost: Cost
    done: bool
    """There will be no further candidate, so `--finish` is next."""
    message: str

    def in_brief(self) -> Data:
        """That JSON. Of a candidate or a trial it has the main fields, with long texts cut."""
        return attrs.asdict(self) | {
            "candidate": self.candidate and _in_brief(self.candidate),
            "train_failures": list(map(_in_brief, self.train_failures)),
            "history": list(map(_in_brief, self.history)),
        }


def _in_brief(view: Candidate | Trial) -> Data:
    fields = {name: getattr(view, name) for name in _IN_BRIEF[type(view)]}
    return {k: clip(v, _MAX_TEXT) if isinstance(v, str) else v for k, v in fields.items()}


def outcome_of(plan: Plan, store: Store, made: str | None, stop: str | None) -> StepOutcome:
    history, ledger = store.history, store.ledger
    views = {
        view.id: shown_to(view, history.finished[view.id].private, sees_gate_scores=False)
        for view in history.views
    }
    trials = [
        history.recorded[trial]
        for step in history.steps.get(made or "", ())
        if step.hook == "rollout" and step.result
        for trial in ledger.get(step.result, StoredRollout).trials
    ]
    failures = [each for each in trials if each.score < 1][:_MOST_FAILURES]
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
        candidate=views[made] if made else None,
        diff=clip(diff, _MAX_DIFF),
        train_score=sum(trial.score for trial in trials) / len(trials) if trials else None,
        train_failures=tuple(with_content(t, plan.train_tasks[t.task], ledger) for t in failures),
        champion=history.champion,
        history=tuple(views.values()),
        operators=plan.recipe.document.get("operators", {}),
        generations_left=left,
        budget=plan.recipe.document.get("budget", {}),
        trials=history.totals.trials_run,
        cost=Cost.of(history.totals),
        done=bool(stop) or not (plan.recipe.experiment.generations if is_driven else left),
        message=stop or "",
    )
