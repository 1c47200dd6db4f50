"""Everything that the ledger can say. A workspace's whole state derives from these."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, TypeAlias, get_args

import attrs

from rsihub.base.records import Call, Data, Outcome, Reason, Remaining, Split, Status

Artifact: TypeAlias = str
"""The SHA-256 of an artifact's content."""


class RunState(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    """No process runs, and the next move is a person's: a step, or an approval."""
    INTERRUPTED = "interrupted"
    FINISHED = "finished"
    FAILED = "failed"


@attrs.frozen(kw_only=True)
class Totals:
    """What a workspace has spent."""

    trials_run: int = 0
    trials_reused: int = 0
    trials_skipped: int = 0
    trials_unscored: int = 0
    """Started, then lost to an interruption or a failure. They count against the budget."""
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_usd: float = 0.0
    unpriced_calls: int = 0
    """Answered calls with no price or no usage."""
    cut_calls: int = 0


@attrs.frozen(kw_only=True)
class Tally:
    """How a request for trials was met, apart from the trials that were started."""

    reused: int = 0
    skipped: int = 0


@attrs.frozen(kw_only=True)
class Failure:
    """Why a candidate is closed, or what went wrong after the gate's decision."""

    reason: Reason
    detail: str
    cause: str | None = None
    """Equal for failures of one kind. None if it must not count towards stopping the run."""
    private: bool = False
    """The detail may reveal gate content, so no operator is shown it."""
    stop: bool = False


@attrs.frozen(kw_only=True)
class Origin:
    """The champion of another run, from which this one started."""

    workspace: str
    """Its folder's name."""
    candidate: str
    commit: str
    opened: int
    """How often this run's sealed tasks had been opened there, or before."""
    unproved: int = 0
    """The chances that the runs up to that one have had, since the last that proved a gain."""


@attrs.frozen(kw_only=True)
class Created:
    """The run began. Until its seed has a result, a changed recipe or agent begins it anew."""

    format: int
    seed_tree: str
    conditions: Data
    tasks: Artifact
    """A mapping from split to its list of `Task`."""
    origin: Origin | None = None
    exposure: Artifact | None = None
    """With an origin, the `Exposure` of the runs before this one."""


@attrs.frozen(kw_only=True)
class Started:
    """A process took up the run."""

    recipe: Artifact
    """A `Snapshot`."""
    sandbox: str
    generations: int
    sealed_trials: int = 0
    """What one candidate needs on the sealed split."""
    is_driven: bool = False
    """By a `search` operator. Its caps then say how long it runs, and `generations` does not."""
    max_trials: int | None = None
    max_usd: float | None = None
    recipe_path: str = ""
    """From the workspace."""
    nominators: tuple[str, ...] = ()
    """The keys of the operators that could nominate a champion."""


@attrs.frozen(kw_only=True)
class Revised:
    """`rsihub step` accepted a recipe. The first is the baseline that bounds all later ones."""

    recipe: Artifact
    note: str = ""
    files: Mapping[str, Artifact | None] = attrs.field(factory=dict)
    """What its operators name, by real path from the recipe, with the text of each new file."""
    paths: tuple[str, ...] = ()
    """Likewise their settings that are paths, such as `read`."""


@attrs.frozen(kw_only=True)
class Asked:
    """An operator waits for a person."""

    candidate: str
    tree: str
    question: str


@attrs.frozen(kw_only=True)
class Answered:
    candidate: str
    tree: str
    approved: bool
    note: str = ""


@attrs.frozen(kw_only=True)
class Opened:
    """A transaction began, or began again after an interruption."""

    candidate: str
    generation: int
    recipe: Artifact
    request: str = ""
    """For a `search` operator's proposal or commit, what finds it again after a resume."""


@attrs.frozen(kw_only=True)
class Began:
    """A round of a `search` operator began. After a resume it starts from the same."""

    round: int
    recipe: Artifact
    visible: int
    """How many candidates there were."""
    budget: Remaining


@attrs.frozen(kw_only=True)
class Nominated:
    """The method's choice of champion, in place of the best gate score.

    Once that method has left the recipe, it holds only until there is a new best gate score.
    """

    candidate: str


@attrs.frozen(kw_only=True)
class Published:
    name: str
    table: Artifact
    """A `Table`."""


@attrs.frozen(kw_only=True)
class Stepped:
    """An operator's call ended. A resume does not repeat a call of the same `index` and `key`."""

    candidate: str
    index: int
    """Its place in the transaction. It supersedes any earlier steps from this place on."""
    key: str
    hook: str
    operator: str
    binding: str
    result: Artifact | None = None
    """The hook's result type; for rollout, a `StoredRollout`."""
    failure: Failure | None = None
    tree: str | None = None
    """For mutate, the files that passed the surface check."""
    state: Artifact | None = None
    """A `StateChange`."""
    trials: Artifact | None = None
    """A list of the ids of the trials that it used."""
    trajectories: tuple[Artifact, ...] = ()
    """The operator's own conversations with models, in ATIF."""
    printed: Artifact | None = None
    """The end of what it printed or logged."""
    tally: Tally = Tally()
    seconds: float = 0.0


@attrs.frozen(kw_only=True)
class Committed:
    candidate: str
    parents: tuple[str, ...]
    tree: str
    commit: str
    contract: Artifact
    """A `Contract`."""


@attrs.frozen(kw_only=True)
class Requested:
    """Trials were asked for that the archive does not hold."""

    candidate: str
    split: Split
    trials: int


@attrs.frozen(kw_only=True)
class Called:
    call: Call


@attrs.frozen(kw_only=True)
class Ran:
    """An answer: what one run of one tree on one task gave. Any scorer may grade it."""

    key: str
    """A hash of the tree, the task's question, `ground`, the repetition and the draw."""
    tree: str
    ground: str
    """A hash of the agent's conditions, with what it may read and its endpoints."""
    candidate: str
    """Who paid for it."""
    outcome: Outcome
    seconds: float
    usd: float | None
    calls: int = 0
    tokens: int = 0
    cut_off: bool = False
    """A reply of its model ended at the token limit."""
    hindrance: str = ""
    """Why its model gave it nothing to work with, if so."""
    details: Artifact
    """A `TrialDetails`."""
    trajectory: Artifact | None = None
    reward: float | None = None
    """The runtime's own score, which stands in place of a scorer's."""
    rewarded_for: str | None = None
    """With a reward, the digest of the task."""

    @property
    def is_failure(self) -> bool:
        """Whether the agent never got as far as an answer."""
        return (self.outcome is not Outcome.FINISHED or bool(self.hindrance)) and not self.reward


@attrs.frozen(kw_only=True)
class Tried:
    """A trial: one answer with one grade."""

    id: str
    """A hash of `answer`, the task and `grader`."""
    answer: str = ""
    """The key of its `Ran`. Format 1 has none."""
    grader: str = ""
    """A hash of the scorer's conditions."""
    revision: int = 1
    """The scorer's."""
    tree: str
    task: str
    split: Split
    repetition: int
    draw: str = ""
    """Empty for the trial that reuse finds; otherwise what sets this one apart."""
    candidate: str
    """The transaction that paid for it, or `sealed`."""
    request: str
    score: float
    metrics: Mapping[str, float] = attrs.field(factory=dict, hash=False)
    outcome: Outcome
    cut_off: bool = False
    seconds: float
    usd: float | None
    details: Artifact
    """A `TrialDetails`."""
    feedback: Artifact | None = None
    """The scorer's words, which take the place of those in `details`."""
    trajectory: Artifact | None = None
    late: bool = False
    """Its agent's run was counted in an `Unscored`."""
    regraded: bool = False
    """Its answer is from another trial or another run, so no agent ran for it."""


@attrs.frozen(kw_only=True)
class Unscored:
    """An agent was started, and its trial ended with no score."""

    id: str
    """The key of its answer."""
    candidate: str
    stopped_early: bool = False
    """Its evaluation no longer needed it. It counts as run."""


@attrs.frozen(kw_only=True)
class Lost:
    """A trial failed through the infrastructure on every attempt. It is never a score."""

    task: str
    split: Split
    repetition: int
    candidate: str
    cause: str
    trial: str = ""
    """The id that it would have had."""
    tree: str = ""
    in_setup: bool = False
    """`[target] setup` failed, as it will for the tree's other trials."""


@attrs.frozen(kw_only=True)
class Voided:
    """No task got an answer, so the set-up is in doubt. These trials are not reused."""

    trials: tuple[str, ...]


@attrs.frozen(kw_only=True)
class Evaluated:
    """A candidate's result on the gate or the sealed split, certified against its contract."""

    candidate: str
    split: Split
    contract: Artifact
    trials: Artifact
    """A list of trial ids. With a score, those that it lacks were lost."""
    score: float | None
    """The mean over tasks of the mean over repetitions. None after an early stop."""
    bound: float | None = None
    """After an early stop, the most that the score could have been."""
    usd: float | None
    tally: Tally = Tally()


@attrs.frozen(kw_only=True)
class Finished:
    """A transaction ended. These come in the order of their generations."""

    candidate: str
    generation: int
    parents: tuple[str, ...] = ()
    status: Status
    failure: Failure | None = None
    explanation: str = ""
    """The gate's words."""
    tree: str | None = None
    commit: str | None = None
    score: float | None = None
    bound: float | None = None
    staged_score: float | None = None
    stop: str | None = None
    """An operator's reason to end the search."""
    view: Artifact
    """A `Candidate`, as select sees it."""
    private: tuple[str, ...] = ()
    """The keys of the annotations that only select, gate and per-task records see."""
    totals: Totals
    """Of the workspace up to here, so that a reader need not add up every earlier event."""


@attrs.frozen(kw_only=True)
class Renewed:
    """An accepted candidate's gate score was measured again. All such come together, in order."""

    candidate: str
    score: float
    view: Artifact
    """It takes the place of the one in `Finished`, as the score does."""
    has_moved: bool = True
    """By more than noise, so that an earlier verdict no longer speaks of the agent as it runs."""


@attrs.frozen(kw_only=True)
class Unsealed:
    """The sealed split was opened."""

    champion: str


@attrs.frozen(kw_only=True)
class Looked:
    """`rsihub evaluate` ran sealed tasks. It counts as an opening."""

    agent: str
    evaluation: str
    """The same for a repeat, which is read from the store and so shows nothing new."""


@attrs.frozen(kw_only=True)
class Drawn:
    """Rows that the split had left unused joined the sealed split."""

    tasks: Artifact
    """A list of `Task`."""


Ending: TypeAlias = Literal["settled", "hopeless", "deterministic", "budget", "complete"]


@attrs.frozen(kw_only=True)
class Schedule:
    """What decides the looks of a comparison, before any is taken."""

    size: int
    """The distinct tasks of the sealed split."""
    rows: int
    """Those and the unused ones."""
    repetitions: int | None = None
    """If the recipe sets them, there is one look."""
    chance: int = 1
    """Which chance of a false gain this is, for a user who goes on until there is a gain."""
    bar: float = 0.0
    """The gain that is to be beaten."""


@attrs.frozen(kw_only=True)
class Compared:
    """The seed and the champion on the sealed split."""

    champion_id: str
    tasks: int
    seed: float
    champion: float
    interval: tuple[float, float]
    verdict: Literal["improved", "worse", "inconclusive"]
    left_out: tuple[str, ...] = ()
    """The tasks on which neither could be scored. `tasks` counts the rest."""
    one_sided: tuple[str, ...] = ()
    """Those on which one could not, which count against the gain."""
    metric: str = "mean"
    """Of which `seed` and `champion` are the values."""
    schedule: Schedule | None = None
    """None in format 1, which took one look."""
    order: Artifact | None = None
    """A list of the ids of the tasks that were run, in their order."""
    repetitions: int = 1
    looks: int = 1
    ending: Ending = "complete"


@attrs.frozen(kw_only=True)
class Stopped:
    state: RunState
    message: str


Event: TypeAlias = (
    Created
    | Started
    | Revised
    | Asked
    | Answered
    | Opened
    | Began
    | Nominated
    | Published
    | Stepped
    | Committed
    | Requested
    | Called
    | Ran
    | Tried
    | Unscored
    | Lost
    | Voided
    | Evaluated
    | Finished
    | Renewed
    | Unsealed
    | Looked
    | Drawn
    | Compared
    | Stopped
)

KINDS: Mapping[str, type[Event]] = {kind.__name__: kind for kind in get_args(Event)}
