"""The queries of a viewer or an observer. None reads more trials than it returns or counts."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import attrs

from rsihub.archive import events, layout
from rsihub.archive.artifacts import TrialDetails
from rsihub.archive.ledger import Ledger
from rsihub.base.errors import UsageError
from rsihub.base.records import SEALED, SEARCH, Data, Split, Status, Task
from rsihub.evidence.measurement import evaluation_ledger, stored_evaluations
from rsihub.evidence.results import Results
from rsihub.evidence.spending import search_trials_used
from rsihub.evidence.workspace.activity import Activity, advance
from rsihub.evidence.workspace.details import Details, details_of
from rsihub.evidence.workspace.projection import Projection, project
from rsihub.evidence.workspace.reader import Workspace
from rsihub.evidence.workspace.summary import Summary
from rsihub.measure.sides import distinct
from rsihub.slots.views import Candidate

_UNFINISHED = (Status.RUNNING, Status.WAITING, Status.INTERRUPTED)


@attrs.frozen
class Allowance:
    unit: str
    """`generations`, or a key of `[budget]`."""
    used: float
    cap: float | None
    wasted: float = 0
    """What also counts against the cap: trials that were started and never scored."""

    @property
    def left(self) -> float | None:
        return None if self.cap is None else max(0, self.cap - self.used - self.wasted)


class Explorer(Workspace):
    """Open it with `Explorer(folder)`. It gives only the sealed tasks that have been run."""

    def revision(self) -> str:
        """Changes whenever a view could."""
        beside = [*self.folder.glob(f"{layout.EVALUATIONS}/*/*.json")]
        beside += self.folder.glob(f"{layout.ANSWERS}/*.json")
        written = max((path.stat().st_mtime_ns for path in beside), default=0)
        return f"{self.ledger.head():.16}-{layout.in_use(self.folder):d}-{written}"

    def identity(self) -> str:
        """The same for one run wherever it is moved, and different for every other run."""
        return f"{next(self.ledger.entries(events.Created)).time!r}-{self.created.seed_tree:.12}"

    def recipe(self) -> Data:
        """The latest, with `extends` applied."""
        return snapshot.document if (snapshot := self.snapshot()) else {}

    def finished(self) -> list[events.Finished]:
        """By generation, each with the totals that had been spent by then."""
        return list(self.standing.finished.values())

    def view(self, finished: events.Finished) -> Candidate:
        return self.ledger.get(finished.view, Candidate)

    def totals(self) -> events.Totals:
        return self.standing.totals

    def details(self, candidate: str) -> Details:
        """Like `show`, without reading its trials."""
        if candidate == SEARCH:
            return self.show(SEARCH)
        return details_of(self, self.candidate(candidate), trials=False)

    def activity(self, status: Summary) -> list[Activity]:
        started = self.ledger.last(events.Started)
        if status.state is not events.RunState.RUNNING or started is None:
            return []
        doing: dict[str, Activity] = {}
        running = [each.id for each in status.candidates if each.status in _UNFINISHED]
        marks = (events.Opened, events.Stepped, events.Asked, events.Evaluated, events.Requested)
        for name in (*running, SEALED, SEARCH):
            kinds = (*marks, events.Tried, events.Lost)
            for entry in self.ledger.merged(kinds, candidate=name, after=started.seq):
                advance(doing, entry.event)
        return list(doing.values())

    def allowances(self, status: Summary) -> list[Allowance]:
        started, budget = self.standing.started, self.recipe().get("budget", {})
        proposed = sum(each.status not in _UNFINISHED for each in status.candidates[1:])
        is_live = status.state is events.RunState.RUNNING
        seconds = self.standing.seconds_at(time.time()) if is_live else self.seconds()
        most = started.generations if started and not started.is_driven else None
        cap = budget.get("search_trials")
        return [
            Allowance("generations", proposed, most),
            Allowance("usd", status.cost.known_usd, budget.get("usd")),
            Allowance("trials", status.trials.run, budget.get("trials"), status.trials.unscored),
            *([Allowance("search_trials", search_trials_used(self), cap)] if cap else []),
            Allowance("hours", seconds / 3600, budget.get("hours")),
        ]

    def projection(self) -> Projection | None:
        started, finished = self.standing.started, self.finished()
        return project(started, finished[-1]) if started and finished else None

    def seconds(self) -> float:
        """The running time."""
        return self.standing.seconds

    def visible_tasks(self, split: Split) -> Sequence[Task]:
        """Of the sealed split, those that a comparison or `evaluate` has run, and no copy."""
        if split is not Split.SEALED:
            return self.tasks[split]
        ran = {each.event.task for each in self.ledger.entries(events.Tried, candidate=SEALED)}
        ran |= {each.event.task for each in self.ledger.entries(events.Lost, candidate=SEALED)}
        for each in stored_evaluations(self.folder).values():
            ran |= each.scores.keys() if each.on == split and each.sealed else set()
        return distinct(task for task in self.tasks[split] if task.id in ran)

    def results(self) -> Results:
        """The scores and trials of any candidate by task, as the report counts them."""
        return Results(self)

    def trial(self, trial_id: str) -> events.Tried:
        """The run's own, or one of `evaluate`'s that `results` gave. Raises UsageError for none."""
        with self._ledger_of(trial_id) as ledger:
            if found := ledger.find_trial(trial_id.rpartition(".")[2]):
                return attrs.evolve(found, id=trial_id)
        raise UsageError(f'{self.folder} has no trial "{trial_id:.40}".')

    def trial_details(self, trial: events.Tried) -> TrialDetails:
        with self._ledger_of(trial.id) as ledger:
            return ledger.details(trial)

    def trajectory(self, artifact: events.Artifact, trial_id: str = "") -> Data:
        """An ATIF document: one of `Step.trajectories`, or the `trajectory` of that trial."""
        with self._ledger_of(trial_id) as ledger:
            return ledger.get(artifact, dict[str, Any])

    def _ledger_of(self, trial_id: str) -> AbstractContextManager[Ledger]:
        other = evaluation_ledger(self.folder, trial_id.rpartition(".")[0])
        return closing(other) if other else nullcontext(self.ledger)
