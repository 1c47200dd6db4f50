"""What `rsihub init` works out and writes."""

import json
import os
import re
import string
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import attrs

from rsihub.base import plugins
from rsihub.base.errors import UsageError
from rsihub.base.strict import declared
from rsihub.recipe.document import ready_recipe
from rsihub.recipe.model import DEFAULT_MODEL, Caps
from rsihub.recipe.scoring import ScorerTraits
from rsihub.scaffold.columns import Asked, Chosen, choose
from rsihub.templates import Template

FRACTIONS = "split = { train = 0.4, gate = 0.3, sealed = 0.3 }"
_COUNTS = "split = {{ train = {}, gate = {}, sealed = {} }}  # a sample, to bound the cost"
_TRAIN, _GATE, _SEALED = 100, 150, 250
_CLIMBERS_GATE, _CLIMBERS_ROLLOUT = 40, 12
"""For ten generations. Larger ones cost more than they gain: see docs/measurements.md."""
_SAMPLED_FROM = 500
_OPENAI = "https://api.openai.com/v1"


@attrs.frozen
class Endpoint:
    model: str
    base_url: str
    api_key_env: str | None

    def __attrs_post_init__(self) -> None:
        if not re.match(r"https?://[^/\[]|https?://\[.+\]", self.base_url):
            raise UsageError("--base-url must look like http://localhost:8000/v1.")
        if "@" in self.base_url.split("/")[2]:
            raise UsageError("--base-url must not hold a password. Use --api-key-env.")
        # The value is not shown, as it is probably the key.
        if self.api_key_env and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", self.api_key_env):
            raise UsageError(
                "--api-key-env takes a variable's name, such as OPENAI_API_KEY, not a key."
            )

    @classmethod
    def of(cls, model: str | None, base_url: str | None, api_key_env: str | None) -> "Endpoint":
        """With the defaults for what is left out."""
        if base_url and not model:
            raise UsageError("--base-url needs --model, the endpoint's name for the model.")
        if not base_url or base_url.rstrip("/") == _OPENAI:
            base_url, api_key_env = base_url or _OPENAI, api_key_env or "OPENAI_API_KEY"
        return cls(model or DEFAULT_MODEL, base_url, api_key_env)


@attrs.frozen
class TaskTable:
    path: str
    """As the recipe names it."""
    columns: Chosen
    split: str
    """The recipe's line about the split."""
    rows: int = 0
    """How many there are to divide. 0 if that is not known, or not ours to do."""


def find(group: str, name: str, option: str) -> Any:
    try:
        return plugins.load(plugins.find(group, name))
    except UsageError as error:
        raise UsageError(f"{option}: {error}") from None


def inspect_tasks(path: Path, folder: Path, asked: Asked, scorer: str, prompt: str) -> TaskTable:
    """Choose the columns and the split. Raises UsageError where that would be a guess."""
    traits = declared(find("scorers", scorer, "--scorer"), ScorerTraits)
    table, columns = choose(path, asked, prompt, traits.needs_expected)
    # Even with a slip in it, which `check` will name: a draw would train on the rows held out.
    if "sealed" in (cell.strip().lower() for cell in table.cells("split")):
        return TaskTable(relative(path, folder), columns, "# The table's own split column decides.")
    return TaskTable(relative(path, folder), columns, FRACTIONS, len(table.rows))


def rows_used(table: TaskTable, method: str) -> str:
    if table.rows <= _SAMPLED_FROM:
        return f"All {f'{table.rows:,}' if table.rows else 'the'} rows are used."
    used = _TRAIN + _gate(method) + _SEALED
    return (
        f"{used:,} of the {table.rows:,} rows are used, to bound the cost. The sealed comparison "
        f"may draw on the other {table.rows - used:,}. `split` in the recipe sets that."
    )


def method_for(agent: Template) -> str:
    """The default method edits prose. An agent that names an editor of its own needs more."""
    return "hill_climb" if agent.operators else plugins.default_method()


def _gate(method: str) -> int:
    return _CLIMBERS_GATE if method == "hill_climb" else _GATE


def _split(table: TaskTable, gate: int) -> str:
    """With a gate split of about `gate` tasks at most."""
    if table.rows > _SAMPLED_FROM:
        return _COUNTS.format(_TRAIN, gate, _SEALED)
    if 0.3 * table.rows <= gate:
        return table.split
    share = round(gate / table.rows, 2)
    return f"split = {{ train = 0.4, gate = {share}, sealed = {0.6 - share:.2f} }}"


def task_folder(path: Path | None, folder: Path) -> TaskTable:
    """For an agent that works on a folder of tasks. None stands for its example."""
    if path and not path.is_dir():
        raise UsageError(f"--tasks: this template needs a folder of tasks, and {path} is not one.")
    return TaskTable(relative(path, folder) if path else "tasks", Chosen(), FRACTIONS)


def relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()


def recipe(
    agent: Template,
    method: str,
    table: TaskTable,
    scorer: str,
    endpoint: Endpoint,
    cap: Caps,
    rubric: str = "",
    runs: str = "",
) -> str:
    """`runs` are the first lines of `[target]`, for an agent that is not the template's."""
    tables = [agent.tables]
    if method == "hill_climb":
        rollout = f'rollout = {{ use = "core.train", size = {_CLIMBERS_ROLLOUT} }}'
        tables.insert(
            0, f"[operators]\n{rollout}  # tasks for each edit\n{agent.operators}".strip()
        )
    key = endpoint.api_key_env
    form = resources.files(__package__) / "recipe.toml.in"
    text = string.Template(form.read_text(encoding="utf-8")).substitute(
        method=toml(method),
        generations=_generations(method),
        cap=_cap(cap),
        runs=runs
        or 'path = "agent"  # it is copied, never changed\n'
        f"command = {toml(agent.command)}  # task on standard input, answer on standard output",
        include=toml(agent.include),
        tasks=toml(table.path),
        target=agent.target and f"{agent.target}\n",
        scoring="# Each task's own tests score it."
        if agent.example_tasks
        else _scoring(table.columns, scorer, rubric),
        evaluator=agent.evaluator,
        split=_split(table, _gate(method)),
        model=toml(endpoint.model),
        base_url=toml(endpoint.base_url),
        api_key_env=f"api_key_env = {toml(key)}" if key else '# api_key_env = "MY_API_KEY"',
        tables="\n\n".join(filter(None, tables)),
    )
    return text.rstrip() + "\n"


def _cap(cap: Caps) -> str:
    ends = "# the run ends cleanly here; raise it and run again to go on"
    lines = [f"usd = {cap.usd}  {ends}" if cap.usd else f"trials = {cap.trials}  {ends}"]
    if cap.search_trials:
        lines.insert(0, f"search_trials = {cap.search_trials}  # raise it to search for longer")
    return "\n".join(
        lines + ["# usd = 20.0  # it needs the model's `price`, below"] * (not cap.usd)
    )


def _generations(method: str) -> str:
    """A method that has a length of its own keeps it."""
    document = ready_recipe(method, Path("recipe.toml"))
    if "search" in document.get("operators", {}):
        return f"# {method} searches until `search_trials` are used, or it has nothing to try."
    if own := document.get("experiment", {}).get("generations"):
        return f"# generations = {own}  # the most candidates to propose, as {method} sets it"
    return "generations = 10  # candidates to propose; raise it and run again to go on"


def _scoring(columns: Chosen, scorer: str, rubric: str) -> str:
    keys = ("sheet", "input", "expected", "files")
    lines = [f"{key} = {toml(value)}" for key in keys if (value := getattr(columns, key))]
    choices = "exact, contains, number, regex, json, judge or command"
    return "\n".join([*lines, f"scorer = {_scorer(scorer, rubric)}  # {choices}"])


def _scorer(name: str, rubric: str) -> str:
    scorer = find("scorers", name, "--scorer")
    fields = attrs.fields(scorer) if attrs.has(scorer) else ()
    if needed := [field.name for field in fields if field.default is attrs.NOTHING]:
        raise UsageError(
            f"--scorer: {name} needs settings. Leave the option out, and then write in the recipe: "
            f'scorer = {{ use = "{name}", {needed[0]} = ... }}'
        )
    if "model" not in [field.name for field in fields]:
        return toml(name)
    # Named, so that it does not follow the operators to a [models.mutator].
    own = f", rubric = {toml(rubric.strip())}" if rubric else ""
    return f'{{ use = {toml(name)}, model = "solver"{own} }}'


def toml(value: str | Sequence[str]) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Raises UsageError, with nothing written, if any file or top folder of `files` is there."""
    for top in sorted({path.partition("/")[0] for path in files}, reverse=True):
        if os.path.lexists(folder / top):
            raise UsageError(
                f"{folder / top} exists, and init never overwrites. "
                "Name a new folder, as in `rsihub init experiment`."
            )
    try:
        for path, data in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
    except OSError as error:
        raise UsageError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from None
