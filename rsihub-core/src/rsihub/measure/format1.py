"""Trials as format 1 stored them: named by all of the conditions, with no answer apart."""

from collections.abc import Mapping

import attrs

from rsihub.archive.artifacts import Snapshot, TrialDetails
from rsihub.archive.events import Artifact, Ran, Started, Tried, Unscored
from rsihub.archive.store import Store
from rsihub.base.codec import digest
from rsihub.base.records import Outcome, Task
from rsihub.measure.scores import is_outdated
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
        trial = self._store.history.trials.get(name)
        return None if trial and is_outdated(trial, task, self._revision) else trial

    def answer(
        self, key: str, ground: str, tree: str, task: Task, repetition: int, draw: str
    ) -> Ran | None:
        """One that an earlier revision of the scorer graded, or that was waiting for it."""
        name = trial_id(tree, task, self._conditions, repetition, draw)
        old: Tried | _Answer
        said: TrialDetails | _Answer
        if (trial := self._store.history.trials.get(name)) and trial.outcome is Outcome.FINISHED:
            payer, old, said = trial.candidate, trial, self._store.ledger.details(trial)
        elif (waiting := self._waiting.get(name)) and waiting.answer:
            payer, old, said = waiting.candidate, waiting.answer, waiting.answer
        else:
            return None
        details = TrialDetails(
            output=said.output, feedback="", stderr=said.stderr, written=said.written
        )
        return Ran(
            key=key,
            tree=tree,
            ground=ground,
            candidate=payer,
            outcome=Outcome.FINISHED,
            seconds=old.seconds,
            usd=old.usd,
            details=self._store.ledger.put(details),
            trajectory=old.trajectory,
        )
