"""Requests that only read the archive."""

from collections.abc import Mapping
from typing import Any

import attrs

from rsihub.archive.events import Published, Stepped, Tried
from rsihub.archive.ledger import Ledger
from rsihub.archive.trees import Tree
from rsihub.base.codec import dumps
from rsihub.base.records import Data, Split, Task
from rsihub.search import description
from rsihub.search.desk.call import OperatorCall
from rsihub.search.desk.serving import request
from rsihub.search.workers.protocol import BadRequest
from rsihub.slots.results import Evidence, Table
from rsihub.slots.table import SEE_TRAIN, SLOTS
from rsihub.slots.views import StoredRollout, TrainTask, Trial, TrialScore

_MAX_TABLE_BYTES = 2_000_000


class Lookups:
    def __init__(self, call: OperatorCall, train_tasks: Mapping[str, Task], scorer: object) -> None:
        self._call = call
        self._draft = call.draft
        self._store = call.store
        self._tasks = train_tasks
        self._scorer = scorer

    @request(*SLOTS)
    async def state(self) -> Data:
        with self._call.clock.paused():
            await self._draft.turn(self._call.binding.slot)
        return self._store.history.states[self._call.binding.key]

    @request(*SLOTS)
    async def file_hashes(self, candidate: str) -> dict[str, str]:
        return {path: blob.sha for path, blob in self._files(candidate).items()}

    @request(*SLOTS)
    async def train_size(self) -> int:
        return len(self._tasks)

    @request(*SLOTS)
    async def file_modes(self, candidate: str) -> dict[str, int]:
        return {path: blob.mode for path, blob in self._files(candidate).items()}

    @request(*SLOTS)
    async def file(self, candidate: str, path: str) -> bytes:
        if (blob := self._files(candidate).get(path)) is None:
            raise BadRequest(f"{candidate} has no file {path!r}")
        return self._store.repository.read(blob.sha)

    @request(*SLOTS)
    async def diff(self, candidate: str, base: str | None) -> str:
        view = self._call.candidate(candidate)
        base = base or next(iter(view.parents), None)
        before = self._call.candidate(base).tree if base else None
        return self._store.repository.diff(before, view.tree) if before and view.tree else ""

    @request(*SLOTS)
    async def notes(self, candidate: str) -> dict[str, Data]:
        results = (
            (step.operator, self._store.ledger.get(step.result, dict[str, Any]))
            for step in self._steps(candidate)
            if step.result
        )
        return {operator: result["data"] for operator, result in results if result.get("data")}

    @request(*SLOTS)
    async def train_scores(self, candidate: str) -> list[TrialScore]:
        return [score_of(trial) for trial in self._train_trials(candidate)]

    @request(*SLOTS)
    async def rollout_scores(self, candidate: str) -> list[TrialScore]:
        return [score_of(self._train_trial(each)) for each in self._rollout(candidate).trials]

    @request(*SLOTS)
    async def publish(self, name: str, table: Table) -> None:
        if len(name) > 80 or len(dumps(table)) > _MAX_TABLE_BYTES:
            raise BadRequest(f"a table may have {_MAX_TABLE_BYTES:,} bytes, and its name 80")
        published = Published(name=name, table=self._store.ledger.put(table))
        if self._store.history.published.get(name) != published:
            self._store.append(published)

    def _files(self, candidate: str) -> Tree:
        tree = self._call.candidate(candidate).tree
        return self._store.repository.files(tree) if tree else {}

    def _steps(self, candidate: str) -> list[Stepped]:
        steps = self._store.history.steps[self._call.candidate(candidate).id]
        return steps[: self._draft.steps] if candidate == self._draft.id else steps

    def _rollout(self, candidate: str) -> StoredRollout:
        for step in self._steps(candidate):
            if step.hook == "rollout" and step.result:
                return self._store.ledger.get(step.result, StoredRollout)
        return StoredRollout()

    def _train_trials(self, candidate: str) -> list[Tried]:
        draft, trials = self._draft, self._store.history.recorded
        tree = self._call.candidate(candidate).tree
        uses = self._store.history.train_uses.get(tree or "", [])
        # By generation, as parallel candidates record theirs in whatever order they finish.
        known = [
            trial
            for generation, trial in sorted(uses, key=lambda use: use[0])
            if generation < draft.visible or generation == draft.view.generation
        ]
        every = (trials[trial] for trial in dict.fromkeys(known + self._call.used))
        return [trial for trial in every if trial.tree == tree and trial.split is Split.TRAIN]

    def _train_trial(self, trial_id: str) -> Tried:
        trial = self._store.history.recorded.get(trial_id)
        if trial is None or trial.split is not Split.TRAIN:
            raise BadRequest(f"there is no train trial {trial_id!r}")
        return trial

    @request(*SEE_TRAIN)
    async def task_ids(self) -> list[str]:
        return list(self._tasks)

    @request(*SEE_TRAIN)
    async def tasks(self, ids: list[str]) -> list[TrainTask]:
        return [description.train_task(self.train_task(each), self._scorer) for each in ids]

    @request(*SEE_TRAIN)
    async def task_file(self, task: str, name: str) -> bytes:
        for file in self.train_task(task).files:
            if file.name == name:
                return file.read()
        raise BadRequest(f"the train task {task!r} has no file {name!r}")

    @request(*SEE_TRAIN)
    async def trials(self, candidate: str) -> list[Trial]:
        return [self._with_content(trial) for trial in self._train_trials(candidate)]

    @request(*SEE_TRAIN)
    async def trees_with_new_trials(self, since: int) -> list[str]:
        draft, history = self._draft, self._store.history
        generations = (*range(max(since, 0), draft.visible), draft.view.generation)
        trees = {tree for each in generations for tree in history.trees_used[each]}
        own = (history.recorded[each] for each in self._call.used)
        return sorted(trees | {trial.tree for trial in own if trial.split is Split.TRAIN})

    @request(*SEE_TRAIN)
    async def trials_by_id(self, ids: list[str]) -> list[Trial]:
        return [self._with_content(self._train_trial(each)) for each in ids]

    @request(*SEE_TRAIN)
    async def rollout(self, candidate: str) -> StoredRollout:
        return self._rollout(candidate)

    @request(*SEE_TRAIN)
    async def trajectory(self, trial: str) -> Data | None:
        artifact = self._train_trial(trial).trajectory
        return self._store.ledger.get(artifact, dict[str, Any]) if artifact else None

    @request(*SEE_TRAIN)
    async def evidence(self) -> list[Evidence]:
        results = (step.result for step in self._steps(self._draft.id) if step.hook == "analyze")
        return [self._store.ledger.get(result, Evidence) for result in results if result]

    def train_task(self, task_id: str) -> Task:
        if (task := self._tasks.get(task_id)) is None:
            raise BadRequest(f"there is no train task {task_id!r}")
        return task

    def _with_content(self, trial: Tried) -> Trial:
        return with_content(trial, self.train_task(trial.task), self._store.ledger)


def with_content(trial: Tried, task: Task, ledger: Ledger) -> Trial:
    details = ledger.details(trial)
    return Trial(
        **attrs.asdict(score_of(trial), recurse=False),
        output=details.output,
        feedback=details.feedback,
        stderr=details.stderr,
        written=details.written,
        tree=trial.tree,
        **description.content_of(task),
    )


def score_of(trial: Tried) -> TrialScore:
    return TrialScore(
        id=trial.id,
        task=trial.task,
        repetition=trial.repetition,
        score=trial.score,
        outcome=trial.outcome,
        seconds=trial.seconds,
        usd=trial.usd,
        metrics=trial.metrics,
        cut_off=trial.cut_off,
    )
