"""The state of a run, as a fold over its events."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, Self

import attrs

from rsihub.archive import events
from rsihub.archive.artifacts import StateChange
from rsihub.archive.events import Event, Finished, Totals
from rsihub.archive.ledger import Entry, Ledger
from rsihub.base.records import SEALED, SEARCH, SEED, TOLERANCE, Split, Status
from rsihub.slots.views import Candidate


def add_to(totals: Totals, event: Event) -> Totals:
    match event:
        case events.Tried(regraded=True):
            return totals
        case events.Tried(late=True):
            return attrs.evolve(
                totals, trials_run=totals.trials_run + 1, trials_unscored=totals.trials_unscored - 1
            )
        case events.Tried() | events.Unscored(stopped_early=True):
            return attrs.evolve(totals, trials_run=totals.trials_run + 1)
        case events.Unscored():
            return attrs.evolve(totals, trials_unscored=totals.trials_unscored + 1)
        case events.Stepped(tally=tally) | events.Evaluated(tally=tally):
            return attrs.evolve(
                totals,
                trials_reused=totals.trials_reused + tally.reused,
                trials_skipped=totals.trials_skipped + tally.skipped,
            )
        case events.Called(call=call):
            return attrs.evolve(
                totals,
                calls=totals.calls + 1,
                input_tokens=totals.input_tokens + call.input_tokens,
                output_tokens=totals.output_tokens + call.output_tokens,
                known_usd=totals.known_usd + (call.usd or 0.0),
                unpriced_calls=totals.unpriced_calls + (call.usd is None and not call.cut),
                cut_calls=totals.cut_calls + call.cut,
            )
    return totals


def sealed_trials_run(ledger: Ledger) -> int:
    """The trials that do not count against `budget.search_trials`."""
    return sum(not each.event.regraded for each in ledger.entries(events.Tried, candidate=SEALED))


def champion_of(finished: Iterable[Finished]) -> Finished | None:
    """The accepted candidate with the best complete gate score, the earlier on a tie."""
    best, best_score = None, -1.0
    for each in finished:
        score = each.score if each.status is Status.ACCEPTED else None
        if score is not None and score > best_score + TOLERANCE:
            best, best_score = each, score
    return best


class Standing:
    """What needs no event of a trial or a step, and so is quick to read from any ledger."""

    KINDS = (
        *(events.Created, events.Started, events.Revised, events.Stopped),
        *(events.Opened, events.Committed, events.Evaluated, events.Finished, events.Nominated),
        *(events.Asked, events.Answered, events.Began, events.Published, events.Renewed),
        *(events.Unsealed, events.Looked, events.Drawn, events.Compared),
    )

    def __init__(self) -> None:
        self.seq = 0
        """Of the last event that it has taken in."""
        self._time = 0.0
        self.seconds = 0.0
        """Running time, without the gaps between processes and the waits for a person."""
        self._waiting: set[str] = set()
        self.totals = Totals()
        self.created: events.Created | None = None
        self.started: events.Started | None = None
        self.stopped: events.Stopped | None = None
        """None while the latest sitting has not ended."""
        self.revisions: list[events.Revised] = []
        self.is_steered = False
        """Whether `rsihub step` has begun here and has not been finished."""
        self.opened: dict[str, events.Opened] = {}
        self.requested: dict[str, str] = {}
        """The candidates by `Opened.request`."""
        self.committed: dict[str, events.Committed] = {}
        self.undecided: set[str] = set()
        """The candidates that are committed and have not finished."""
        self.asked: dict[str, events.Asked] = {}
        self.evaluated: dict[tuple[str, Split], events.Evaluated] = {}
        self.finished: dict[str, Finished] = {}
        """In the order of their generations."""
        self.best: Finished | None = None
        """The accepted candidate with the best complete gate score."""
        self.nominee: str | None = None
        self._nominators: set[str] = set()
        """Those of the sitting in which it was nominated."""
        self.round: events.Began | None = None
        self.is_searching = False
        """Whether a round has begun since the sealed split was last opened."""
        self.published: dict[str, events.Published] = {}
        self.unsealed: events.Unsealed | None = None
        self.openings = 0
        self.looks: set[str] = set()
        self.chances: set[object] = set()
        """The openings and looks that could have shown a gain."""
        self.drawn: list[events.Artifact] = []
        self.is_compared = False
        """Whether the latest opening has its result."""
        self.compared: events.Compared | None = None

    @property
    def champion(self) -> str | None:
        best = self.best or self.finished.get(SEED)
        return self.nominee or (best.candidate if best and best.status is Status.ACCEPTED else None)

    def seconds_at(self, moment: float) -> float:
        """The running time by then, if the process has lived on with no event."""
        is_ticking = self.started and not self.stopped and not self._waiting
        return self.seconds + (max(0.0, moment - self._time) if is_ticking else 0.0)

    def catch_up(self, ledger: Ledger) -> Self:
        """Each `Finished` has the totals so far, so only what follows the last is read in full."""
        with ledger.one_moment():
            last = ledger.last(Finished)
            if last and last.seq > self.seq:
                marks = ledger.merged(self.KINDS, after=self.seq)
                for entry in list(takewhile(lambda each: each.seq <= last.seq, marks)):
                    self.apply(entry)
            for entry in ledger.everything(after=self.seq):
                self.apply(entry)
        return self

    def apply(self, entry: Entry[Event]) -> None:
        self._keep_time(entry)
        self.totals = add_to(self.totals, entry.event)
        self._apply_to_sittings(entry.event)
        self._apply_to_candidates(entry.event)
        self._apply_to_results(entry.event)

    def _keep_time(self, entry: Entry[Event]) -> None:
        event = entry.event
        if isinstance(event, events.Started | events.Revised | events.Looked | events.Created):
            self._waiting.clear()
        elif self.started and not self._waiting:
            self.seconds += max(0.0, entry.time - self._time)
        self.seq, self._time = entry.seq, entry.time
        if isinstance(event, events.Asked):
            self._waiting.add(event.candidate)
        elif isinstance(event, events.Answered | Finished):
            self._waiting.discard(event.candidate)

    def _apply_to_sittings(self, event: Event) -> None:
        match event:
            case events.Created():
                self.created = event
                self.evaluated.clear()
            case events.Started():
                self.started, self.stopped = event, None
            case events.Revised():
                self.revisions.append(event)
                self.is_steered = self.unsealed is None
            case events.Stopped():
                self.stopped = event
                self.is_steered &= event.state is not events.RunState.FINISHED
            case events.Began():
                self.round, self.is_searching = event, True

    def _apply_to_candidates(self, event: Event) -> None:
        match event:
            case events.Opened():
                self.opened[event.candidate] = event
                self.requested[event.request] = event.candidate
            case events.Committed():
                self.committed[event.candidate] = event
                self.undecided.add(event.candidate)
            case events.Asked():
                self.asked[event.candidate] = event
            case events.Evaluated():
                self.evaluated[event.candidate, event.split] = event
            case Finished():
                self.finished[event.candidate], self.totals = event, event.totals
                self.undecided.discard(event.candidate)
                self.best = champion_of(filter(None, (self.best, event)))
                bound = self.started.nominators if self.started else ()
                if self.best is event and event.generation and not self._nominators.issubset(bound):
                    self.nominee = None
            case events.Renewed():
                self.finished[event.candidate] = attrs.evolve(
                    self.finished[event.candidate],
                    score=event.score,
                    view=event.view,
                    explanation="measured again, as what its score stood on had changed",
                )
                for name in self.undecided:
                    self.evaluated.pop((name, Split.GATE), None)
                self.best = champion_of(self.finished.values())

    def _apply_to_results(self, event: Event) -> None:
        match event:
            case events.Nominated():
                self.nominee = event.candidate
                self._nominators = set(self.started.nominators if self.started else ())
            case events.Published():
                self.published[event.name] = event
            case events.Unsealed():
                self.unsealed, self.is_searching, self.is_steered = event, False, False
                self.openings, self.is_compared = self.openings + 1, False
                self.chances |= {self.openings} if event.champion != SEED else set()
            case events.Looked():
                self.looks.add(event.evaluation)
                self.chances |= {event.evaluation} if event.agent not in (SEED, "seed") else set()
            case events.Drawn():
                self.drawn.append(event.tasks)
            case events.Compared():
                self.compared, self.is_compared = event, True


class History(Standing):
    """The same fold, with every trial and step."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self._ledger = ledger
        self.views: list[Candidate] = []
        """By generation."""
        self._retired_in: dict[str, int] = {}
        self.steps: defaultdict[str, list[events.Stepped]] = defaultdict(list)
        self.states: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        """By binding key."""
        self.trials: dict[str, events.Tried] = {}
        """Those that stand, by id."""
        self.recorded: dict[str, events.Tried] = {}
        """The same with any that were voided, since a step or an evaluation may name them."""
        self.answers: dict[str, events.Ran] = {}
        """By key."""
        self.answers_of: defaultdict[str, dict[str, events.Ran]] = defaultdict(dict)
        """The same by tree, with any that were voided: those were paid for too."""
        self.unscored: set[str] = set()
        """The keys of the answers that are counted as unscored."""
        self.lost: dict[str, events.Lost] = {}
        """By trial id."""
        self.train_uses: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        """By tree: each generation that used a train trial of it, and the trial's id."""
        self.trees_used: defaultdict[int, set[str]] = defaultdict(set)
        """By generation: the trees of the train trials that it used."""
        self.peaks: dict[str, float] = {}
        """The best gate score that each renewed candidate has had before."""
        self.has_moved = False
        """Whether gate scores have moved since the last verdict."""

    def catch_up(self, ledger: Ledger) -> Self:
        for entry in ledger.everything(after=self.seq):
            self.apply(entry)
        return self

    def apply(self, entry: Entry[Event]) -> None:
        super().apply(entry)
        match event := entry.event:
            case events.Stepped():
                self._step(event)
            case Finished():
                self._finish(event)
            case events.Renewed():
                self._renew(event)
            case events.Compared():
                self.has_moved = False
            case _:
                self._apply_to_trials(event)

    def _apply_to_trials(self, event: Event) -> None:
        match event:
            case events.Tried():
                self.trials[event.id] = self.recorded[event.id] = event
                self.unscored.discard(event.answer)
            case events.Ran():
                self.answers[event.key] = self.answers_of[event.tree][event.key] = event
                self.unscored.discard(event.key)
            case events.Unscored(stopped_early=False) if event.id in self.answers:
                self.unscored.add(event.id)
            case events.Lost():
                self.lost[event.trial] = event
            case events.Voided():
                for trial in event.trials:
                    self.answers.pop(self.trials.pop(trial).answer, None)
            case events.Created():
                self.trials.clear()

    def trials_of(self, evaluated: events.Evaluated) -> list[events.Tried]:
        return [self.recorded[each] for each in self._ledger.get(evaluated.trials, list[str])]

    def is_eligible(self, candidate: str, visible: int) -> bool:
        """Whether it may be a parent, as far as the first `visible` candidates tell."""
        finished = self.finished.get(candidate)
        return (
            finished is not None
            and finished.status is Status.ACCEPTED
            and finished.generation < visible <= self._retired_in.get(candidate, visible)
        )

    def _step(self, step: events.Stepped) -> None:
        self.steps[step.candidate][step.index :] = [step]
        if step.state:
            change = self._ledger.get(step.state, StateChange)
            state = self.states[step.binding]
            state.update(change.set)
            for key in change.removed:
                state.pop(key, None)
        if step.candidate == SEARCH:
            return
        generation = self.opened[step.candidate].generation
        for trial_id in self._ledger.get(step.trials, list[str]) if step.trials else ():
            if (trial := self.recorded[trial_id]).split is Split.TRAIN:
                self.train_uses[trial.tree].append((generation, trial.id))
                self.trees_used[generation].add(trial.tree)

    def _renew(self, renewed: events.Renewed) -> None:
        finished = self.finished[renewed.candidate]
        before = self.views[finished.generation].standing
        self.peaks[renewed.candidate] = max(before, self.peaks.get(renewed.candidate, 0.0))
        self.has_moved |= renewed.has_moved
        self._finish(finished)
        for name in self.undecided:  # Their gate has yet to see the new scores.
            steps = self.steps[name]
            steps[:] = takewhile(lambda step: step.hook not in ("screen", "gate"), steps)

    def _finish(self, finished: Finished) -> None:
        view = self._ledger.get(finished.view, Candidate)
        # Only the seed finishes twice: a run cannot go on until its evaluation is whole.
        self.views[finished.generation : finished.generation + 1] = [view]
        for retired in view.retires:
            self._retired_in.setdefault(retired, finished.generation)
