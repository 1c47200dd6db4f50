"""The result of `rsihub evaluate`, as it is stored beside a run."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import attrs

from rsihub.archive import layout
from rsihub.archive.events import Tried
from rsihub.archive.ledger import Ledger
from rsihub.archive.stored import read_record
from rsihub.evidence.sections import Row, Section, number, percent
from rsihub.evidence.workspace.summary import Cost


@attrs.frozen(kw_only=True)
class Evaluation:
    agent: str
    """A candidate's id, or a folder's name."""
    tree: str
    on: str
    """A split, or the name of another task set."""
    model: str | None
    """The provider's name for the agent's model."""
    conditions: str
    """A hash of what its scores stand on, apart from the number of repetitions."""
    k: int
    mean: float
    interval: tuple[float, float]
    """Of the mean, at 95%, with the task as the unit."""
    threshold: float
    """The least score that passes."""
    pass_at_k: float
    """The share of tasks that passed at least once in `k` trials."""
    pass_all_k: float
    """Pass^k: the share of tasks that passed all `k` times."""
    steps: float | None
    """The mean number of model turns in a trial. None if the agent called no model."""
    scores: Mapping[str, tuple[float, ...]]
    """By task id, in the order of the repetitions."""
    seen: int
    """How many of the tasks were train or gate tasks, here or in a run that this started from."""
    sealed: int
    """How many were sealed tasks. With any, it counted as an opening."""
    cost: Cost
    grader: str = ""
    """A hash of the scorer's conditions."""

    def sections(self) -> list[Section]:
        notes = []
        if self.seen:
            notes.append(f"{self.seen} of the tasks are train or gate tasks, so not held out.")
        if self.sealed:
            notes.append(f"{self.sealed} of the tasks are sealed, so this counts as an opening.")
        return [attrs.evolve(evaluations_section([self]), notes=notes)]


def evaluations_section(evaluations: Sequence[Evaluation]) -> Section:
    header = ("tasks", "k", "mean", "low (95%)", "high (95%)", "Pass@k", "Pass^k", "steps", "cost")
    rows: list[Row] = [
        (
            f"{each.agent} on {each.on}" + (f" with {each.model}" if each.model else ""),
            *map(number, (len(each.scores), each.k)),
            *map(percent, (each.mean, *each.interval, each.pass_at_k, each.pass_all_k)),
            number(each.steps, ".1f"),
            each.cost.figure,
        )
        for each in evaluations
    ]
    return Section("Evaluations", ("evaluation", *header), rows)


def stored_evaluations(workspace: Path) -> dict[str, Evaluation]:
    """By the path of its file within the workspace's evaluations."""
    folder = workspace / layout.EVALUATIONS
    found = sorted(folder.glob("*/evaluation*.json"), key=os.path.getmtime)
    every = ((str(path.relative_to(folder)), read_record(path, Evaluation)) for path in found)
    latest = {(each.tree, each.on, each.conditions): (key, each) for key, each in every}.values()
    return dict(sorted(latest, key=lambda pair: (pair[1].on, pair[1].agent, pair[1].conditions)))


def evaluated_trials(workspace: Path, key: str, evaluation: Evaluation) -> list[Tried]:
    """Their ids begin with their folder's name, since the run may have trials of the same ids."""
    name = key.partition("/")[0]
    if (ledger := evaluation_ledger(workspace, name)) is None:
        return []
    with closing(ledger):
        every = [entry.event for entry in ledger.entries(Tried)]
    # The folder also holds the grades of other scorers, and the trials of a larger k.
    own = {
        (trial.task, trial.repetition): attrs.evolve(trial, id=f"{name}.{trial.id}")
        for trial in every
        if trial.grader == evaluation.grader
        and trial.score in evaluation.scores.get(trial.task, ())[trial.repetition :][:1]
    }
    return list(own.values())


def evaluation_ledger(workspace: Path, name: str) -> Ledger | None:
    """None unless `name` is an evaluation's folder, with no link on the way."""
    path = workspace.resolve() / layout.EVALUATIONS / name / layout.LEDGER
    is_there = name.isalnum() and os.path.isfile(path) and path.resolve() == path
    return Ledger(path) if is_there else None
