"""`rsihub verify`: working every certified figure out again from what it stands on."""

import math
import re
from collections.abc import Container, Iterator
from functools import cache
from statistics import fmean
from typing import Any

import attrs

from rsihub.archive import events, layout
from rsihub.archive.artifacts import Contract, Snapshot
from rsihub.archive.history import History
from rsihub.archive.reading import StoredRun
from rsihub.archive.trees import changed_paths
from rsihub.base.codec import converter, digest
from rsihub.base.concurrency import run_to_end
from rsihub.base.errors import FatalError
from rsihub.base.records import SEALED, SEARCH, SEED, Split, Status, Task
from rsihub.base.surface import Surface
from rsihub.evidence.workspace.rescore import Rescored, rescore_unaided
from rsihub.evidence.workspace.summary import Cost
from rsihub.evidence.workspace.verdict import board_of, size_of
from rsihub.measure import format1
from rsihub.measure.pairs import answer_key, trial_id
from rsihub.measure.scores import least_means, task_means
from rsihub.measure.sequence import RISK, Conclusion, conduct
from rsihub.measure.sides import Sides
from rsihub.search.sealed import chance_of, compared, request_of
from rsihub.slots.results import Decision
from rsihub.slots.views import Candidate

_DAMAGE = (FatalError, LookupError, ValueError, TypeError, AttributeError)


@attrs.frozen(kw_only=True)
class Replay:
    trials: int
    differing: tuple[str, ...]
    cost: Cost
    """It is in no ledger."""


@attrs.frozen(kw_only=True)
class Audit:
    ok: bool
    problems: tuple[str, ...]
    events: int
    candidates: int
    trials: int
    rescored: int
    """The trials whose stored answer was scored again."""
    outdated: int = 0
    """Of those, how many an earlier revision of the scorer had scored otherwise than today's."""
    head: str
    """The hash of the last event. Whoever keeps it can tell of any later edit."""
    replay: Replay | None = None


def audit(workspace: StoredRun) -> Audit:
    # Read before the ledger, which in a live run is then at least as new.
    noted_head, branches = layout.read_head(workspace.folder), _branches(workspace)
    with workspace.ledger.one_moment():
        auditor = _Auditor(workspace)
        problems = tuple(auditor.problems(noted_head, branches))
        head = workspace.ledger.head()
    return Audit(
        ok=not problems,
        problems=problems,
        events=auditor.events,
        candidates=len(auditor.history.finished),
        trials=len(auditor.history.trials),
        rescored=auditor.rescored.trials,
        outdated=auditor.rescored.outdated,
        head=head,
    )


def _branches(workspace: StoredRun) -> dict[str, str]:
    try:
        listing = workspace.repository.git("show-ref", "--heads").decode(errors="replace")
    except FatalError:  # Also when there is none.
        return {}
    pairs = (line.split(" refs/heads/") for line in listing.splitlines())
    return {name: commit for commit, name in pairs}


class _Auditor:
    def __init__(self, workspace: StoredRun) -> None:
        self._workspace = workspace
        self._ledger = workspace.ledger
        self._conditions = ""
        self._splits: dict[Split, list[Task]] = {}
        self._tasks: dict[str, Task] = {}
        self.history = History(self._ledger)
        self.events = 0
        self._require = cache(lambda artifact: len(self._ledger.content(artifact)))
        self.rescored = Rescored()

    def problems(self, noted_head: str, branches: dict[str, str]) -> Iterator[str]:
        if noted_head and not self._ledger.holds(noted_head):
            yield f"the ledger lacks the event in {layout.HEAD}: it was cut short or rewritten"
        if (broken := self._ledger.broken_link()) is not None:
            yield f"event {broken}: the hash chain is broken"
        try:
            self._workspace.repository.git("fsck", "--strict", "--no-dangling", "--no-progress")
        except FatalError as error:
            yield str(error)
        try:
            for entry in self._ledger.everything():
                self.events += 1
                try:
                    yield from (f"event {entry.seq}: {each}" for each in self._check(entry.event))
                    self.history.apply(entry)
                except _DAMAGE as error:
                    yield f"event {entry.seq}: what it stands on is missing or altered: {error}"
            yield from self._check_branches(branches)
            self.rescored = run_to_end(rescore_unaided(self._workspace))
            yield from self.rescored.problems
        except _DAMAGE as error:
            yield str(error)

    def _check_branches(self, branches: dict[str, str]) -> Iterator[str]:
        for name in sorted(branches.keys() - self.history.opened.keys()):
            if re.fullmatch(r"c\d+", name):
                yield f"git has the candidate {name}, and the ledger does not: it was cut short"
        is_live = layout.in_use(self._workspace.folder)
        for name, finished in self.history.finished.items():
            found = branches.get(name, finished.commit if is_live else None)
            if finished.commit and found != finished.commit:
                yield f"the branch {name} does not point at the commit that was evaluated"

    def _check(self, event: events.Event) -> Iterator[str]:
        match event:
            case events.Created() | events.Drawn():
                yield from self._take_tasks(event)
            case events.Nominated():
                yield from self._check_nomination(event)
            case events.Started() | events.Opened() | events.Stepped():
                self._require_artifacts(event)
            case events.Tried():
                yield from self._check_trial(event)
            case events.Committed():
                yield from self._check_commit(event)
            case events.Evaluated():
                yield from self._check_evaluation(event)
            case events.Finished():
                yield from self._check_finish(event)
            case events.Renewed():
                yield from self._check_renewal(event)
            case events.Compared():
                yield from self._check_comparison(event)

    def _take_tasks(self, event: events.Created | events.Drawn) -> Iterator[str]:
        if isinstance(event, events.Drawn):
            drawn = self._ledger.get(event.tasks, list[Task])
            if any(task.id in self._tasks for task in drawn):
                yield "a task was drawn for the sealed split that already had a split"
            self._splits[Split.SEALED] += drawn
            self._tasks |= {task.id: task for task in drawn}
            return
        if self.history.champion:
            yield "the run was begun anew although its seed had a result"
        self._conditions = digest(event.conditions)
        self._splits = self._ledger.get(event.tasks, dict[Split, list[Task]])
        self._tasks = {task.id: task for part in self._splits.values() for task in part}

    def _require_artifacts(self, event: events.Started | events.Opened | events.Stepped) -> None:
        for each in (
            (event.result, *event.trajectories)
            if isinstance(event, events.Stepped)
            else (event.recipe,)
        ):
            if each:
                self._require(each)

    def _check_trial(self, trial: events.Tried) -> Iterator[str]:
        task = self._tasks[trial.task]
        for artifact in filter(None, (trial.details, trial.feedback, trial.trajectory)):
            self._require(artifact)
        place = (trial.repetition, trial.draw)
        if not trial.answer:
            expected = format1.trial_id(trial.tree, task, self._conditions, *place)
        else:
            answer = self.history.answers[trial.answer]
            expected = trial_id(
                answer_key(trial.tree, task, answer.ground, *place), task, trial.grader
            )
            if (answer.details, answer.outcome) != (
                trial.details,
                trial.outcome,
            ) or answer.reward not in (None, trial.score):
                yield f"the trial of {trial.task} is not a grade of its stored answer"
        if trial.id != expected or trial.split is not task.split or not 0 <= trial.score <= 1:
            yield f"the trial of {trial.task} does not fit its task and conditions"
        if trial.id in self.history.trials:
            yield f"the trial of {trial.task} was recorded twice"
        if trial.split is Split.SEALED and not self.history.unsealed:
            yield "a sealed task was run with no opening of that split"

    def _check_commit(self, event: events.Committed) -> Iterator[str]:
        contract = self._ledger.get(event.contract, Contract)
        parents = tuple(self.history.committed[parent].commit for parent in event.parents)
        stated = (event.candidate, event.commit, event.tree, parents, self._conditions)
        if (
            contract.candidate,
            contract.commit,
            contract.tree,
            contract.parents,
            contract.conditions,
        ) != stated:
            yield f"{event.candidate} does not match its contract"
        header = self._workspace.repository.read(event.commit).decode().partition("author")[0]
        if header.split()[1::2] != [event.tree, *parents]:
            yield f"the commit of {event.candidate} has other files or parents"
        yield from self._check_files(event, self._ledger.get(contract.recipe, Snapshot))

    def _check_files(self, event: events.Committed, recipe: Snapshot) -> Iterator[str]:
        if not event.parents:
            if not self.history.created or event.tree != self.history.created.seed_tree:
                yield f"{event.candidate} has no parent, and is not the seed"
            return
        files = self._workspace.repository.files
        parent = self.history.committed[event.parents[0]].tree
        surface = converter.structure(recipe.document.get("surface", {}), Surface)
        for path in changed_paths(files(parent), files(event.tree)):
            if not surface.allows(path):
                yield f"{event.candidate} changed {path}, which is outside the surface"

    def _check_evaluation(self, event: events.Evaluated) -> Iterator[str]:
        committed, trials = self.history.committed[event.candidate], self.history.trials_of(event)
        name = f"the {event.split} score of {event.candidate}"
        if event.contract != committed.contract or any(t.tree != committed.tree for t in trials):
            yield f"{name} is from other files than its commit's"
        if event.split is Split.SEALED and event.candidate != SEED:
            opened_for = self.history.unsealed and self.history.unsealed.champion
            if event.candidate != opened_for:
                yield f"{name} has no opening of that split"
        if event.split is Split.SEALED and all(trial.answer for trial in trials):
            return  # Its comparison says what it must cover.
        yield from self._check_score(event, trials, name)

    def _check_score(
        self, event: events.Evaluated, trials: list[events.Tried], name: str
    ) -> Iterator[str]:
        committed = self.history.committed[event.candidate]
        repetitions = self._workspace.created.conditions["evaluator.repetitions"]
        tasks = {task.id for task in self._splits[event.split]}
        if event.split is Split.GATE and event.candidate != SEED:
            seeds = self.history.trials_of(self.history.evaluated[SEED, Split.GATE])
            tasks = {trial.task for trial in seeds}
        wanted = {(task, n) for task in tasks for n in range(repetitions)}
        if event.score is None:
            bound = 1 - sum(1 - trial.score for trial in trials) / len(wanted)
            if event.bound is None or abs(event.bound - bound) > 1e-6:
                yield f"{name} is at most {event.bound}, but its trials give {bound}"
            return
        scored = {(trial.task, trial.repetition) for trial in trials}
        lost = {
            (e.task, e.repetition) for e in self.history.lost.values() if e.tree == committed.tree
        }
        if len(scored) < len(trials) or not scored <= wanted <= scored | lost:
            yield f"{name} does not cover the split"
        elif event.split is Split.GATE:
            is_seed = event.candidate == SEED
            means = task_means(trials) if is_seed else least_means(trials, tasks, repetitions)
            if not math.isclose(event.score, mean := fmean(means.values())):
                yield f"{name} is {event.score}, but its trials give {mean}"

    def _check_nomination(self, event: events.Nominated) -> Iterator[str]:
        if self.history.finished[event.candidate].status is not Status.ACCEPTED:
            yield f"{event.candidate} was nominated, but is not accepted"
        steps = [*self.history.steps[SEARCH][-1:], *self.history.steps[self.history.views[-1].id]]
        results = (self._ledger.get(s.result, dict[str, Any]) for s in steps if s.result)
        if event.candidate not in {
            each.get("nominate") or each.get("candidate") for each in results
        }:
            yield f"{event.candidate} was nominated by no operator"

    def _check_finish(self, event: events.Finished) -> Iterator[str]:
        view, name = self._ledger.get(event.view, Candidate), event.candidate
        evaluated = self.history.evaluated.get((name, Split.GATE))
        if event.score is not None and event.score != (evaluated and evaluated.score):
            yield f"the score of {name} is not that of its evaluation"
        if (view.score, view.status, view.tree) != (event.score, event.status, event.tree):
            yield f"{name} was shown to operators with another result"
        if event.commit or event.status is Status.ACCEPTED:
            committed = self.history.committed[name]
            if (committed.commit, committed.tree) != (event.commit, event.tree):
                yield f"the files of {name} are not those that were evaluated"
        is_committed = self.history.opened[name].request.startswith("commit") and self.history.round
        if (
            event.status is Status.ACCEPTED
            and event.generation
            and not (is_committed or self._gate_accepted(name))
        ):
            yield f"{name} is accepted, but not by the gate"
        if event.totals != self.history.totals:
            yield "the totals are not the sum of the events before them"

    def _check_renewal(self, event: events.Renewed) -> Iterator[str]:
        view, name = self._ledger.get(event.view, Candidate), event.candidate
        earlier = self.history.views[self.history.finished[name].generation]
        if not event.score == view.score == self.history.evaluated[name, Split.GATE].score:
            yield f"the new score of {name} is not that of its evaluation"
        if (view.id, view.status, view.tree) != (name, earlier.status, earlier.tree):
            yield f"{name} was shown to operators with another result"

    def _gate_accepted(self, name: str) -> bool:
        results = [step.result for step in self.history.steps[name] if step.hook == "gate"]
        return any(each and self._ledger.get(each, Decision).accept for each in results[-1:])

    def _check_comparison(self, event: events.Compared) -> Iterator[str]:
        history = self.history
        if history.champion != event.champion_id:
            yield f"{event.champion_id} was not the champion"
        results = [history.evaluated[name, Split.SEALED] for name in (SEED, event.champion_id)]
        certified = list(map(history.trials_of, results))
        stood_on = {
            (trial.draw, trial.grader, history.answers[trial.answer].ground)
            for trial in (*certified[0], *certified[1])
            if trial.answer
        }
        if len(stood_on) > 1:
            yield "the two sides of the sealed result are not from one experiment"
        if event.schedule and event.schedule.chance != chance_of(history):
            yield "the sealed result does not allow for the openings before it"
        conclusion = self._conclude(event, certified, stood_on)
        stated = (event.schedule, event.metric, event.order)
        if not (conclusion and _is_same(event, compared(event.champion_id, conclusion, *stated))):
            yield "the sealed result is not what its trials give"

    def _conclude(
        self,
        event: events.Compared,
        certified: list[list[events.Tried]],
        stood_on: Container[object],
    ) -> Conclusion | None:
        """The rule again, with each of its stops, on every trial of that opening."""
        history, sealed = self.history, self._splits[Split.SEALED]
        board = board_of(self._ledger, event, sealed, certified)
        if event.schedule is None:
            sides = Sides(board, *size_of(event, board))
            return Conclusion(sides, sides.gain((RISK, RISK)), "complete", 1)
        name = request_of(event.champion_id, history.openings)
        every = [
            trial
            for trial in history.trials.values()
            if trial.request == name
            and (trial.draw, trial.grader, history.answers[trial.answer].ground) in stood_on
        ]
        for side, candidate in enumerate((SEED, event.champion_id)):
            board.add(side, (t for t in every if t.tree == history.committed[candidate].tree))
        lost = (each for each in history.lost.values() if each.candidate == SEALED)
        on_both_sides = board.scores[0].keys() & board.scores[1].keys()
        tried = on_both_sides | {(each.task, each.repetition) for each in lost}
        rule = conduct(event.schedule, board)
        try:
            need = next(rule)
            while True:
                is_listed = need.in_all <= len(board.tasks) * (need.cells[-1][1] + 1)
                need = rule.send(is_listed and tried.issuperset(need.cells))
        except StopIteration as end:
            conclusion: Conclusion | None = end.value
        return conclusion


def _is_same(stated: events.Compared, derived: events.Compared) -> bool:
    figures = ((each.seed, each.champion, *each.interval) for each in (stated, derived))
    rest = attrs.evolve(
        derived, seed=stated.seed, champion=stated.champion, interval=stated.interval
    )
    if stated.schedule is None:
        rest = attrs.evolve(rest, repetitions=stated.repetitions)
    return rest == stated and math.dist(*figures) <= 1e-6
