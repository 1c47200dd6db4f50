"""Trials as format 1 stored them: named by all of the conditions, with no answer apart."""

from collections.abc import Mapping
from functools import partial

import attrs

from rsihub.archive.artifacts import Snapshot, TrialDetails
from rsihub.archive.events import Artifact, Ran, Started, Tried, Unscored
from rsihub.archive.store import Store
from rsihub.base.codec import digest
from rsihub.base.records import Outcome, Task
from rsihub.recipe.model import Model, Recipe
from rsihub.recipe.scoring import Grader


def trial_id(tree: str, task: Task, conditions: str, repetition: int, draw: str) -> str:
    return digest([tree, task.id, task.digest, conditions, repetition, draw])[:32]


@attrs.frozen(kw_only=True)
class _Answer:
    output: str
    stderr: str
    written: Mapping[str, str]
    seconds: float
    usd: float | None
    trajectory: Artifact | None


@attrs.frozen(kw_only=True)
class _Waiting:
    id: str
    candidate: str
    answer: _Answer | None = None


class Format1:
    """What such a workspace holds that is still valid."""

    def __init__(self, store: Store, revision: int) -> None:
        """`revision` is that of today's scorer."""
        assert store.history.created is not None
        self._store, self._revision = store, revision
        self._conditions = digest(store.history.created.conditions)
        waiting = store.ledger.bodies(Unscored, _Waiting)
        self._waiting = {each.id: each for each in waiting if each.answer}

    @classmethod
    def of(cls, store: Store, recipe: Recipe) -> "Format1 | None":
        """It noted neither what `read` held nor what `env` borrowed, so with those nothing is."""
        created, target = store.history.created, recipe.target
        if created is None or created.format != 1 or target.read or target.borrowed:
            return None
        if target.model:
            if recipe.models[target.model].api:
                return None
            usual = attrs.fields(Model).base_url.default
            for started in store.ledger.entries(Started):
                document = store.ledger.get(started.event.recipe, Snapshot).document
                table = document["models"][document["target"]["model"]]
                if table.get("base_url", usual) != recipe.models[target.model].base_url:
                    return None
        return cls(store, Grader(recipe.tasks.scorer.instance).traits.revision)

    def trial(self, tree: str, task: Task, repetition: int, draw: str) -> Tried | None:
        name = trial_id(tree, task, self._conditions, repetition, draw)
        trial = self._store.history.reusable(name)
        # A container's task is scored by its own verifier.
        return trial if trial and (task.folder or trial.revision == self._revision) else None

    def answer(
        self, key: str, ground: str, tree: str, task: Task, repetition: int, draw: str
    ) -> Ran | None:
        """One that an earlier revision of the scorer graded, or that was waiting for it."""
        name = trial_id(tree, task, self._conditions, repetition, draw)
        ran, ledger = partial(Ran, key=key, tree=tree, ground=ground), self._store.ledger
        if trial := self._store.history.reusable(name):
            said = ledger.details(trial)
            if trial.outcome is Outcome.FINISHED:  # Else the words say how the agent ended.
                said = attrs.evolve(said, feedback="")
            return ran(
                candidate=trial.candidate,
                outcome=trial.outcome,
                seconds=trial.seconds,
                usd=trial.usd,
                details=ledger.put(said),
                trajectory=trial.trajectory,
            )
        if (waiting := self._waiting.get(name)) is None or (old := waiting.answer) is None:
            return None
        said = TrialDetails(output=old.output, feedback="", stderr=old.stderr, written=old.written)
        return ran(
            candidate=waiting.candidate,
            outcome=Outcome.FINISHED,
            seconds=old.seconds,
            usd=old.usd,
            details=ledger.put(said),
            trajectory=old.trajectory,
        )
