"""The tables of a recipe. Each field's docstring is its entry in the reference."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias

import attrs
from attrs.validators import ge, gt, optional

from rsihub.base.records import Data, Split
from rsihub.base.settings import Program
from rsihub.base.strict import declared
from rsihub.base.surface import Surface
from rsihub.recipe.entry import command_for, entry_of
from rsihub.recipe.local import LocalFile
from rsihub.slots.traits import OperatorTraits

DEFAULT_MODEL = "gpt-6.1-terra"
"""What `init` writes. The Codex that rsihub-harbor pins must know it."""
DEFAULT_SCORER = "exact"
DEFAULT_RUNTIME = "sandbox"

_REFERENCE = re.compile(r"\$\{(\w+)\}")
_HOST = re.compile(r"(?:(?:\*\.)?\w[\w.-]*|\[[\da-fA-F:]+\])(?::(\d{1,5}))?", re.ASCII)
_HEADER = re.compile(r"[\w-]+", re.ASCII)
_SECRET_HEADER = re.compile("key|token|secret|password|auth|cookie", re.IGNORECASE)
_USUAL_KEYS = {"api.openai.com": "OPENAI_API_KEY", "api.anthropic.com": "ANTHROPIC_API_KEY"}
_OWN_HEADERS = ("host", "content-length", "content-type", "transfer-encoding")


def expand(text: str, variables: Mapping[str, str]) -> str:
    return _REFERENCE.sub(lambda found: variables[found[1]], text)


@attrs.frozen(kw_only=True)
class Experiment:
    seed: int = 0
    """Decides the split and every operator's random choices."""
    generations: int = attrs.field(default=10, validator=ge(0))
    """Candidates to propose. Raise it and run again to go on."""
    parallel: int = attrs.field(default=1, validator=ge(1))
    """Candidates in progress at once."""
    repairs: int = attrs.field(default=2, validator=ge(0))
    """How often validate and novelty may send one candidate back to mutate."""
    placeholders: tuple[str, ...] | None = None
    """Texts that edits must keep, or `[]`. By default the seed's `{x}`, `{{x}}` and `${x}`."""
    start_from: Path | None = None
    """A workspace whose champion is the seed, in place of the files at `target.path`."""
    reset: tuple[str, ...] = ()
    """With `start_from`: patterns for the files that come from `target.path` after all."""

    def __attrs_post_init__(self) -> None:
        if self.reset and not self.start_from:
            raise ValueError("`reset` needs `start_from`, the workspace to take the rest from")


@attrs.frozen(kw_only=True)
class Caps:
    usd: float | None = attrs.field(default=None, validator=optional(gt(0)))
    """Dollars for every model call of the run, resumes included."""
    trials: int | None = attrs.field(default=None, validator=optional(gt(0)))
    """Trials that may be run. A reused trial is free."""
    search_trials: int | None = attrs.field(default=None, validator=optional(gt(0)))
    """Of those, on train and gate tasks. It keeps the rest of the caps for the verdict."""
    hours: float | None = attrs.field(default=None, validator=optional(gt(0)))
    """Hours of running time."""
    champion_usd: float | None = attrs.field(default=None, validator=optional(gt(0)))
    """Dollars a task. A child whose calls cost more on average cannot be accepted or nominated."""
    trial_usd: float | None = attrs.field(default=None, validator=optional(gt(0)))
    """Dollars for the agent's calls in one trial, which fails past that. By default a child fails
    once it has spent 25 times the seed's dearest trial, in 15 more calls than its longest."""

    def trials_with(self, *, sealed: int) -> int | None:
        """The most trials that the caps allow, with so many for the verdict."""
        caps = (self.trials, self.search_trials and self.search_trials + sealed)
        return min(filter(None, caps), default=None)


def _require_hosts(_access: object, _field: object, hosts: tuple[str, ...]) -> None:
    """One that no request could match would leave the program without it, and with no sign."""
    for host in hosts:
        if not (found := _HOST.fullmatch(host)) or not 0 < int(found[1] or 1) < 1 << 16:
            raise ValueError(
                f'`network` has "{host}". Write each host as an item of its own, with no scheme '
                'or path: "api.example.com", "*.example.com" or "localhost:8000"'
            )


@attrs.frozen(kw_only=True)
class Access:
    """What a confined program may reach beyond the system's files and its own folder."""

    env: Mapping[str, str] = attrs.field(factory=dict)
    """Variables to set. `${NAME}` in a value is read from your environment and is not stored."""
    read: tuple[Path, ...] = ()
    """Files and folders that it may read."""
    network: tuple[str, ...] = attrs.field(default=(), validator=_require_hosts)
    """Hosts that it may reach, each `host`, `*.domain` or `host:port`."""

    @property
    def borrowed(self) -> list[str]:
        """The names of the variables that `env` reads from the user's environment."""
        return [name for value in self.env.values() for name in _REFERENCE.findall(value)]

    def environment(self) -> dict[str, str]:
        return {name: expand(value, os.environ) for name, value in self.env.items()}


@attrs.frozen(kw_only=True)
class Target(Access):
    path: Path
    """The agent's folder. It is copied, never changed."""
    command: tuple[str, ...] = ()
    """Run in a private copy, with the task on standard input and the answer on standard output."""
    entry: str | None = None
    """In place of `command`, a Python function, sync or async, as `package.module:function`."""
    python: str = "python3"
    """The interpreter of `entry`, such as `.venv/bin/python`, from the agent's folder."""
    model: str | None = None
    """The name of the `[models]` table that the agent calls."""
    models: tuple[str, ...] = ()
    """In place of `model`, several. A request goes to the table whose `name` it gives."""
    setup: tuple[str, ...] = ()
    """An install step, run once for each distinct content."""
    setup_inputs: tuple[str, ...] = ()
    """Patterns for the only files that `setup` needs, so that other edits do not repeat it."""
    memory_mb: int = attrs.field(default=4096, validator=gt(0))
    """A trial outside a container fails once its processes use more memory than this."""
    disk_mb: int = attrs.field(default=4096, validator=gt(0))
    """Likewise for the files in its copy, `HOME` and `TMPDIR`."""

    def __attrs_post_init__(self) -> None:
        if self.entry and entry_of(self.command) != self.entry:
            object.__setattr__(self, "command", command_for(self.python, self.entry))
        if not self.command:
            raise ValueError("it needs a `command`, or an `entry` that names a Python function")
        if self.models:
            object.__setattr__(self, "model", self.models[0])

    @property
    def tables(self) -> tuple[str, ...]:
        """The names of all the `[models]` tables that the agent calls."""
        return self.models or ((self.model,) if self.model else ())


@attrs.frozen(kw_only=True)
class Plugin:
    """A name from an entry point group, and the object made from its recipe table."""

    name: str
    settings: Data
    """The table as it was written, without `use`."""
    instance: Any = attrs.field(eq=False)
    distribution: str
    version: str
    fingerprint: str = ""
    """A hash of the name, the settings and the files that they name."""
    programs: tuple[Program, ...] = ()
    """Its `Program` settings."""
    file: LocalFile | None = None
    """If it is not installed, but lies beside the recipe."""


Columns: TypeAlias = str | tuple[str, ...]


@attrs.frozen(kw_only=True)
class Tasks:
    path: Path
    """A CSV, TSV, JSON, JSON Lines, Excel or Parquet file, or a folder of container tasks."""
    sealed: Path | None = None
    """Another task set, which is the whole sealed split. `path` then gives train and gate."""
    sheet: str | None = None
    """The sheet of a workbook. By default the one that has the columns."""
    input: Columns = "input"
    """The column that the agent receives, or a list of columns, which it gets as a JSON object."""
    expected: Columns = "expected"
    """The column that the scorer compares with, or a list of columns, each scored on its own."""
    files: Columns = ()
    """The columns that name each task's files, from the table's folder. A trial sees its own."""
    scorer: Plugin = attrs.field(metadata={"default": DEFAULT_SCORER})
    """A scorer's name, or a table with `use`."""
    metric: Literal["mean", "macro_f1", "balanced"] = "mean"
    """What the verdict is on: the mean score or, for classes, their mean F1 or mean recall."""
    source: Plugin | None = None
    """What reads `path`: a name, or `FILE.py:Class`. By default the first that accepts it."""
    split: Mapping[Split, int | float] | None = None
    """Counts or fractions for train, gate and sealed. Without it, the `split` column decides."""
    split_seed: int | None = None
    """Decides the split in place of `experiment.seed`, so that runs with other seeds share it."""
    hide: tuple[Path, ...] = ()
    """Other copies of the tasks or their answers, to keep from agents and operators."""
    local_sources: tuple[Plugin, ...] = attrs.field(default=(), metadata={"internal": True})

    def __attrs_post_init__(self) -> None:
        if self.sealed and self.sealed not in self.hide:
            object.__setattr__(self, "hide", (*self.hide, self.sealed))
        if not (self.input and self.expected):
            raise ValueError("`input` and `expected` must each name a column")
        given = {name.strip().casefold() for name in self.columns("input")}
        for name in self.columns("expected"):
            if name.strip().casefold() in given and not isinstance(self.input, str):
                raise ValueError(f'"{name}" is both an input and expected. Remove it from one')

    def columns(self, setting: Literal["input", "expected", "files"]) -> tuple[str, ...]:
        names: Columns = getattr(self, setting)
        return (names,) if isinstance(names, str) else names


@attrs.frozen(kw_only=True)
class Evaluator:
    runtime: Plugin = attrs.field(metadata={"default": DEFAULT_RUNTIME})
    """Where trials run: a runtime's name, or a table with `use`."""
    repetitions: int = attrs.field(default=1, validator=ge(1))
    """Trials for each task. If it is set, the sealed comparison runs exactly these, in one look."""
    concurrency: int = attrs.field(default=8, validator=ge(1))
    """Trials, operators' commands and operators' model calls at once, all together."""
    timeout_s: float = attrs.field(default=600, validator=gt(0))
    """The agent's time for one trial. Waiting in the gateway does not count."""
    retries: int = attrs.field(default=2, validator=ge(0))
    """Further attempts at a trial after a failure of the infrastructure."""
    reuse: bool = True
    """Take a finished trial of the same files, task and conditions from the archive."""
    early_stop: bool = True
    """End a gate evaluation once the gate could no longer accept the candidate."""


@attrs.frozen(kw_only=True)
class Price:
    input: float = attrs.field(validator=ge(0))
    """Dollars for a million input tokens."""
    output: float = attrs.field(validator=ge(0))
    """Dollars for a million output tokens."""
    cached_input: float | None = attrs.field(default=None, validator=optional(ge(0)))
    """Dollars for a million cached input tokens. By default the same as `input`."""
    cache_write: float | None = attrs.field(default=None, validator=optional(ge(0)))
    """Dollars for a million tokens written to the cache. By default 1.25 times `input`."""


@attrs.frozen(kw_only=True)
class Model:
    name: str
    """The provider's name for it. Every call is pinned to this, whatever the caller asks for."""
    base_url: str = "https://api.openai.com/v1"
    """The provider's endpoint."""
    api_key_env: str | None = None
    """The variable that holds the key. Only the gateway reads it."""
    api: Literal["chat", "responses", "messages"] | None = None
    """The API in which chat completions are sent on. By default what the host serves best."""
    headers: Mapping[str, str] = attrs.field(factory=dict)
    """Sent with every call. `${NAME}` in a value is read from your environment, and is a secret."""
    price: Price | None = None
    """Without it, the price is looked up by name and endpoint, or is unknown."""
    parameters: Data = attrs.field(factory=dict)
    """Request fields to pin as well, such as `temperature`."""

    def __attrs_post_init__(self) -> None:
        for name, value in self.headers.items():
            if not _HEADER.fullmatch(name) or name.lower() in _OWN_HEADERS:
                raise ValueError(f"`headers` cannot set {name!r}. Remove it")
            if _SECRET_HEADER.search(name) and not _REFERENCE.search(value):
                raise ValueError(
                    f"`headers` holds the value of {name}, which would be stored. Export it, and "
                    'write "${NAME}" in its place'
                )

    @property
    def usual_key_env(self) -> str | None:
        """The default of `api_key_env`, if this is OpenAI's or Anthropic's own endpoint."""
        host = re.match(r"https://([^/:?#]*)", self.base_url.lower())
        return _USUAL_KEYS.get(host[1]) if host else None

    @property
    def borrowed(self) -> list[str]:
        """The names of the variables that `headers` reads from the user's environment."""
        return [name for value in self.headers.values() for name in _REFERENCE.findall(value)]


@attrs.frozen(kw_only=True)
class Limits(Access):
    """The keys that the core reads in any operator's table."""

    timeout_s: float = attrs.field(default=3600, validator=gt(0))
    """Time for one call of the operator. Waiting for trials or in a queue does not count."""
    surface: tuple[str, ...] = ()
    """For mutate: patterns that narrow `[surface]` for this operator."""
    task_files: int = attrs.field(default=6, validator=ge(0))
    """The most train tasks' files to attach to one call. 0 for a model that takes only text."""


@attrs.frozen(kw_only=True)
class Binding(Plugin):
    """An operator in its place in the recipe."""

    slot: str
    key: str
    """Unique in the recipe and the same from run to run: it names the operator's state."""
    limits: Limits
    around: tuple["Around", ...] = ()
    """What else is called when it is, innermost first."""

    @property
    def traits(self) -> OperatorTraits:
        return declared(self.instance, OperatorTraits)


@attrs.frozen
class Around:
    """A plugin's wrappers, and the plain hooks in `first` that it is asked before an operator."""

    plugin: Plugin
    place: int
    """In the order in which the recipe names them."""
    first: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class ObserverLimits:
    """The keys that the core reads in any observer's table."""

    env: Mapping[str, str] = attrs.field(factory=dict)
    """As for `[target]`. Of your environment it otherwise gets only the likes of PATH and HOME."""
    timeout_s: float = attrs.field(default=60, validator=gt(0))
    """How long it may take to catch up once the run has ended."""

    @property
    def access(self) -> Access:
        return Access(env=self.env)


@attrs.frozen(kw_only=True)
class Observation(Plugin):
    """An observer in the recipe."""

    limits: ObserverLimits


@attrs.frozen(kw_only=True)
class Recipe:
    path: Path
    document: Data
    """The TOML with `extends` applied."""
    experiment: Experiment
    budget: Caps
    target: Target
    surface: Surface
    tasks: Tasks
    evaluator: Evaluator
    models: Mapping[str, Model]
    operators: Mapping[str, tuple[Binding, ...]]
    """By slot, in the order in which they are called. Every slot is present."""
    observers: tuple[Observation, ...] = ()
    plugins: tuple[Plugin, ...] = ()
    """The files of `plugins`."""

    @cached_property
    def bindings(self) -> tuple[Binding, ...]:
        return tuple(binding for slot in self.operators.values() for binding in slot)

    @property
    def key_variables(self) -> frozenset[str]:
        """The names of the variables that may hold a provider's key."""
        named = (name for it in self.models.values() for name in (it.api_key_env, *it.borrowed))
        return frozenset({*_USUAL_KEYS.values(), *filter(None, named)})

    @property
    def needs_gate(self) -> bool:
        return bool(self.operators.get("gate"))

    @property
    def operator_model(self) -> str | None:
        """The model of an operator or scorer that names none."""
        return "mutator" if "mutator" in self.models else self.target.model
