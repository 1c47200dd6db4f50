"""An operator's only way to the archive, to trials and to models.

A context holds no authority. Each request goes over its link to the core, which answers by the
slot that it is serving. Contexts may be used from several threads.
"""

import random
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs

from rsihub.base.records import Attachment, Completed, Data, Remaining
from rsihub.base.settings import Program
from rsihub.base.surface import Surface
from rsihub.slots.archive import Archive, Link, TrainArchive
from rsihub.slots.results import Decision, Evidence, Table
from rsihub.slots.views import (
    Agent,
    Candidate,
    Probe,
    Repair,
    Reply,
    Rollout,
    StoredRollout,
    TrainTask,
    Trial,
)


@attrs.frozen(kw_only=True)
class Briefing:
    """What the core tells an operator at the start of a call."""

    seed: int
    generations: int
    step: str
    candidate: Candidate
    surface: Surface
    default_model: str | None
    gate_tasks: int
    repetitions: int
    command: tuple[str, ...] = ()
    agent: Agent = attrs.field(factory=Agent)
    repairs: tuple[Repair, ...] = ()
    scratch: Path
    workdir: Path | None = None
    budget: Remaining = attrs.field(factory=Remaining)
    proposals: int | None = None


class Context:
    """What every slot has."""

    archive: Archive
    """The candidates that this one may know of: all that finished `parallel` or more before it."""

    def __init__(self, link: Link, briefing: Briefing, archive: Archive) -> None:
        self._link = link
        self._briefing = briefing
        self.archive = archive
        self.candidate = briefing.candidate
        """The candidate in the making, as far as it has come."""
        self.generation = briefing.candidate.generation
        """From 1."""
        self.generations = briefing.generations
        self.repetitions = briefing.repetitions
        """`[evaluator] repetitions`."""
        self.command = briefing.command
        """`[target] command`."""
        self.agent = briefing.agent
        """Its models, its time and the scorer's rule."""
        self.seed = briefing.seed
        self.surface = briefing.surface
        """Narrowed, from mutate on, by the evidence and by the mutator's `surface` key."""
        self.random = random.Random(f"{briefing.seed}/{self.generation}/{briefing.step}")
        """The same stream whenever this call is made, also after a resume."""

    @cached_property
    def state(self) -> dict[str, Any]:
        """This operator's own memory, as JSON. It is saved when the call returns or skips.

        With parallel candidates, reading it waits until the earlier ones are past this operator.
        """
        return self._link.state()

    @cached_property
    def notes(self) -> Mapping[str, Data]:
        """The `data` of this transaction's results so far, by operator name."""
        return self.archive.notes(self.candidate)

    @property
    def parents(self) -> list[Candidate]:
        """Empty until select has answered."""
        return [self.archive[parent] for parent in self.candidate.parents]

    @property
    def parent(self) -> Candidate:
        """The parent that was forked."""
        return self.parents[0]

    def publish(
        self, name: str, rows: Sequence[Mapping[str, str | float | None]], note: str = ""
    ) -> None:
        """Show a table in `report`, `show` and the viewer, in place of any earlier of that name."""
        self._link.ask(Any, "publish", name=name, table=Table(rows=tuple(rows), note=note))


class SelectContext(Context):
    @cached_property
    def eligible(self) -> list[Candidate]:
        """The accepted candidates that are not retired, oldest first. Never empty."""
        return self.archive.eligible

    def run(
        self,
        command: Program | Sequence[str],
        *,
        candidate: Candidate,
        stdin: str = "",
        timeout_s: float | None = None,
    ) -> Completed:
        """Run a command in a sandbox of its own, in a throw-away copy of `candidate`'s files.

        It reaches no model and no trial, so it knows of the run only what `stdin` tells it.
        """
        return self._link.ask(
            Completed,
            "run",
            argv=command.argv if isinstance(command, Program) else command,
            stdin=stdin,
            env={},
            timeout_s=timeout_s,
            candidate=candidate.id,
            as_target=False,
        )


class GateContext(Context):
    @property
    def gate_tasks(self) -> list[str]:
        """The opaque ids of the gate split."""
        return [f"g{index}" for index in range(self._briefing.gate_tasks)]

    def measure(
        self, candidate: Candidate, tasks: Sequence[str], repetition: int = 0
    ) -> dict[str, float]:
        """One gate score for each opaque id. Repetitions past the recipe's are never certified.

        A trial that cannot be scored counts against the child: as 0 for it, and as 1 for another.
        """
        return self._link.ask(
            dict[str, float], "measure", candidate=candidate.id, tasks=tasks, repetition=repetition
        )

    def ask_person(self, question: str) -> Decision:
        """Wait for `rsihub approve`, outside the time limit and the hours budget.

        The answer holds for this candidate's files, also after a resume.
        """
        return self._link.ask(Decision, "ask_person", question=question)


class RecordContext(Context):
    """`candidate` has its status. It has no parents if select failed or skipped."""


class TrainContext(Context):
    """What the slots that see the train split have."""

    archive: TrainArchive

    @property
    def scratch(self) -> Path:
        """A folder that may outlast the call but may be emptied at any time between calls."""
        return self._briefing.scratch

    @property
    def default_model(self) -> str | None:
        return self._briefing.default_model

    @cached_property
    def task_ids(self) -> list[str]:
        """The train split, in an order that is fixed for the run."""
        return self._link.ask(list[str], "task_ids")

    def tasks(self, ids: Sequence[str]) -> list[TrainTask]:
        return self._link.ask(list[TrainTask], "tasks", ids=ids)

    def task_file(self, task: str, file: Attachment) -> bytes:
        """The content of one of a train task's files."""
        return self._link.ask(bytes, "task_file", task=task, name=file.name)

    @property
    def playbook(self) -> list[str]:
        """The lessons that reflect has drawn, oldest first."""
        return [lesson for candidate in self.archive for lesson in candidate.lessons]

    def run_trials(
        self,
        tasks: Sequence[str],
        *,
        candidate: Candidate | None = None,
        repetitions: int | None = None,
        fresh: bool = False,
        allow_lost: bool = False,
        env: Mapping[str, str] | None = None,
    ) -> Rollout:
        """Run train tasks, or take their finished trials from the archive unless `fresh`.

        By default they run on the files as they stand: the parent's before mutate, the working
        copy's in it, and the child's after it. A task named twice is run once and listed twice.
        `env` adds `RSIHUB_*` variables; such trials are kept apart from all others.
        Raises InfrastructureError for a lost trial unless `allow_lost`.
        """
        stored = self._link.ask(
            StoredRollout,
            "run_trials",
            tasks=tasks,
            candidate=candidate and candidate.id,
            repetitions=repetitions,
            fresh=fresh,
            allow_lost=allow_lost,
            env=env or {},
        )
        return self.archive._filled(stored)

    def trajectory(self, trial: Trial) -> Data | None:
        """The agent's model calls in ATIF, or None if it made none."""
        found: Data | None = self._link.ask(Data | None, "trajectory", trial=trial.id)
        return found

    def chat(
        self, messages: str | Sequence[Data], *, model: str | None = None, **parameters: object
    ) -> Reply:
        """One metered chat completion. `parameters` are request fields, such as `tools`.

        A train task's file that a user's message mentions, as `render_task` does, is attached.
        Raises BadReply if the provider refuses this request (a prompt that is too long), and
        InfrastructureError if it keeps failing.
        """
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        return self._link.ask(Reply, "chat", model=model, body={**parameters, "messages": messages})

    def run(
        self,
        command: Program | Sequence[str],
        *,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        timeout_s: float | None = None,
        model: str | None = None,
        candidate: Candidate | None = None,
        as_target: bool = False,
    ) -> Completed:
        """Run a command in a sandbox of its own, where it can also read `scratch`.

        It runs in the working copy during mutate, and otherwise in a throw-away copy of the files
        as they stand, or of `candidate`'s. In mutate, `RSIHUB_WORKDIR` names the working copy,
        which it may write either way. With `model` it gets the gateway's variables.
        `as_target` is for the candidate's own code: it adds what `[target] setup`, `env`, `read`
        and `network` give a trial.
        """
        return self._link.ask(
            Completed,
            "run",
            argv=command.argv if isinstance(command, Program) else command,
            stdin=stdin,
            env=env or {},
            timeout_s=timeout_s,
            model=model,
            candidate=candidate and candidate.id,
            as_target=as_target,
        )


class RolloutContext(TrainContext):
    pass


class AnalyzeContext(TrainContext):
    @cached_property
    def rollout(self) -> Rollout:
        """This generation's train trials."""
        return self.archive.rollout(self.candidate)

    @cached_property
    def evidence(self) -> list[Evidence]:
        """From the analyzers that have run, in recipe order."""
        return self._link.ask(list[Evidence], "evidence")


class MutateContext(AnalyzeContext):
    @property
    def workdir(self) -> Path:
        """The working copy: the first parent's files, or the last attempt's in a repair."""
        assert self._briefing.workdir is not None
        return self._briefing.workdir

    @property
    def repairs(self) -> tuple[Repair, ...]:
        """Each time that the candidate was sent back, oldest first."""
        return self._briefing.repairs


class ReviewContext(AnalyzeContext):
    """For validate and novelty. `archive.files(ctx.candidate)` are the files under review."""

    @property
    def repairs(self) -> tuple[Repair, ...]:
        return self._briefing.repairs

    def probe(self) -> Probe | None:
        """Run the child on `Selection.probe`. None if select chose no tasks."""
        found: Probe | None = self._link.ask(Probe | None, "probe")
        return found


class ReflectContext(AnalyzeContext):
    """`candidate` has its status and its annotations."""
