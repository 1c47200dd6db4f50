"""What operators are shown of the archive. The core filters it before it leaves the core."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import attrs

from rsihub.base.records import Attachment, Data, Outcome, Reason, Status


@attrs.frozen(kw_only=True)
class Candidate:
    id: str
    generation: int
    """0 for the seed."""
    parents: tuple[str, ...] = ()
    status: Status = Status.RUNNING
    reason: Reason | None = None
    detail: str = ""
    """Why it was closed, where that can reveal nothing of the gate split."""
    tree: str | None = None
    """The hash of its files. None if no mutation passed the surface check."""
    changed: tuple[str, ...] = ()
    """The paths that differ from its first parent's."""
    summary: str = ""
    """What the mutator said of the change."""
    plan: Mapping[str, str] = attrs.field(factory=dict)
    """`Selection.plan` of its generation."""
    score: float | None = None
    """Its mean on the whole gate split. None unless that evaluation was completed."""
    staged_score: float | None = None
    """What stands in for `score` after `Verdict.stage`, or a search's estimate."""
    gate_scores: Mapping[str, float] | None = None
    """By opaque task id. Only for select, gate, and a record that sets `per_task_scores`."""
    gate_usd: float | None = None
    """The mean cost of one of its gate trials."""
    trials: int = 0
    """The trials that its transaction used, whether they were run or reused."""
    annotations: Data = attrs.field(factory=dict)
    lessons: tuple[str, ...] = ()
    retires: tuple[str, ...] = ()
    """The candidates that its transaction took out of the eligible parents."""

    @property
    def standing(self) -> float:
        """`score`, or else `staged_score`. Every accepted candidate has one of them."""
        value = self.staged_score if self.score is None else self.score
        if value is None:
            raise ValueError(f"{self.id} has no score")
        return value


@attrs.frozen(kw_only=True)
class Agent:
    """What the recipe fixes about every version of the agent."""

    models: tuple[tuple[str, Data], ...] = ()
    """The name of each model that it calls, with the parameters that are pinned."""
    timeout_s: float | None = None
    scoring: str = ""
    """The scorer's rule, in its own words."""


@attrs.frozen(kw_only=True)
class TrainTask:
    id: str
    input: str
    expected: str | None
    answer: str | None = None
    """An output that the scorer accepts, if one is known: of an expected list, one item."""
    fields: tuple[tuple[str, str], ...] = ()
    """Each name and its text, in the recipe's order."""
    messages: tuple[Data, ...] = attrs.field(default=(), hash=False)
    files: tuple[Attachment, ...] = ()
    """Without their paths. `ctx.task_file` gives the content."""


@attrs.frozen(kw_only=True)
class TrialScore:
    """A trial without its content."""

    id: str
    task: str
    repetition: int
    score: float
    outcome: Outcome
    seconds: float
    usd: float | None
    metrics: Mapping[str, float] = attrs.field(factory=dict, hash=False)
    cut_off: bool = False
    """A reply of the agent's model ended at the token limit."""


@attrs.frozen(kw_only=True)
class Trial(TrialScore):
    """A train trial. Its trajectory is fetched apart, with `ctx.trajectory`."""

    tree: str = ""
    """The `Candidate.tree` of the files that ran."""
    input: str
    fields: tuple[tuple[str, str], ...] = ()
    messages: tuple[Data, ...] = attrs.field(default=(), hash=False)
    files: tuple[Attachment, ...] = ()
    expected: str | None
    output: str
    feedback: str
    stderr: str = ""
    written: Mapping[str, str] = attrs.field(factory=dict)
    """The text files that the agent created or changed in its private copy, up to 256 kB in all.
    Of a file that it only appended to, just the addition."""


@attrs.frozen(kw_only=True)
class LostTrial:
    """A trial that the infrastructure failed, retries included. It has no score."""

    task: str
    repetition: int
    cause: str


@attrs.frozen
class Rollout:
    """Train trials, by task as requested and then by repetition."""

    trials: tuple[Trial, ...] = ()
    lost: tuple[LostTrial, ...] = ()
    data: Data = attrs.field(factory=dict, kw_only=True)
    """Notes for later operators, who find them in `ctx.notes`."""

    @property
    def tasks(self) -> tuple[str, ...]:
        every = [trial.task for trial in self.trials] + [trial.task for trial in self.lost]
        return tuple(dict.fromkeys(every))

    @property
    def mean(self) -> float | None:
        return fmean(trial.score for trial in self.trials) if self.trials else None

    def by_task(self) -> dict[str, list[Trial]]:
        """A task whose trials were all lost has an empty list."""
        groups: dict[str, list[Trial]] = {task: [] for task in self.tasks}
        for trial in self.trials:
            groups[trial.task].append(trial)
        return groups


@attrs.frozen(kw_only=True)
class StoredRollout:
    """A `Rollout` by the ids of its trials, as it is stored and sent."""

    trials: tuple[str, ...] = ()
    lost: tuple[LostTrial, ...] = ()
    data: Data = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Conflict:
    """An edit that cannot be laid over the base and the edits before it."""

    edit: str
    path: str


@attrs.frozen(kw_only=True)
class Repair:
    """A request from validate or novelty to mutate again."""

    operator: str
    feedback: str


@attrs.frozen(kw_only=True)
class Probe:
    """Sums of scores on the gate tasks that select chose."""

    child: float
    parents: tuple[float | None, ...]
    """None for a parent with only a staged result."""
    ranks: bool = False
    """Each figure is only how many of the others it beats. That is so when fewer than five gate
    tasks lie outside the probe, as a total less a sum would give their scores."""


@attrs.frozen(kw_only=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, so possibly invalid."""


@attrs.frozen(kw_only=True)
class Reply:
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    cut_off: bool = False
    """It ended at the token limit."""
    message: dict[str, Any] = attrs.field(factory=dict)
    """The assistant message, to append to the conversation."""
