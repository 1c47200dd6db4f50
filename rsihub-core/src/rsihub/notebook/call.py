"""The call itself: write a project, run it, and read the result."""

import itertools
import json
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import attrs
import tomli_w

from rsihub.archive import layout
from rsihub.archive.reading import has_run
from rsihub.base import plugins
from rsihub.base.attaching import MEDIA
from rsihub.base.concurrency import run_to_end
from rsihub.base.errors import UsageError
from rsihub.base.records import Data
from rsihub.cli import progress as display
from rsihub.cli.describe import status_of
from rsihub.evidence.workspace.reader import Workspace
from rsihub.notebook.marks import mark_of, marks_of, plain
from rsihub.notebook.metric import STAND_IN, Metric, Scorer
from rsihub.notebook.result import Optimized
from rsihub.recipe.document import overlay, read_document
from rsihub.recipe.load import load_recipe
from rsihub.recipe.scoring import takes
from rsihub.scaffold import seeding, writing
from rsihub.scaffold.cap import write_capped
from rsihub.scaffold.columns import Asked, ColumnsUnclear, listed
from rsihub.search.preflight import prepare
from rsihub.search.run import run_plan
from rsihub.templates import prompt as template

_PROJECT = "project"
"""The folder in the workspace that holds what `init` would have written."""
_MARKS = "marks.json"
_OWN = "call.toml"


def optimize(
    prompt: str,
    examples: Any,
    *,
    metric: Metric | str = "exact",
    model: str | None = None,
    base_url: str | None = None,
    api_key_env: str | None = None,
    workspace: str | os.PathLike[str] | None = None,
    budget: Data | None = None,
    method: str | None = None,
    input: str | Sequence[str] | None = None,
    expected: str | Sequence[str] | None = None,
    files: str | Sequence[str] | None = None,
    recipe: Data | None = None,
    progress: bool = True,
) -> Optimized:
    """Improve `prompt` on `examples`, a list of dicts or a data frame, and give the verdict.

    `metric` is a scorer's name, or a function of an example and the model's output that returns a
    number from 0 to 1, or that and feedback. It runs in this process, several calls at once.
    `budget` stands in place of the recipe's cap, and keeps its `search_trials` unless it names
    them. `recipe` holds other tables to lay over the recipe. The other arguments are the options
    of `rsihub init`.

    The same call resumes. With another prompt, examples, metric, model or method it starts a new
    workspace under `runs/`, or refuses the one that is named. Raises RSIHubError.
    """
    if not isinstance(budget, Mapping | None):
        raise UsageError('`budget` must be a dict, such as {"usd": 5}.')
    if not isinstance(prompt, str):
        raise UsageError(f"`prompt` must be the prompt's text, not a {type(prompt).__name__}.")
    if not (isinstance(metric, str) or takes(metric, 2)):
        raise UsageError("`metric` must be a scorer's name, or a function of (example, output).")
    rows, endpoint = _rows(examples), writing.Endpoint.of(model, base_url, api_key_env)
    asked = Asked(input=_option(input), expected=_option(expected), files=_option(files))
    method = method or plugins.default_method()
    given = {"prompt": prompt, "examples": rows, "columns": attrs.astuple(asked), "method": method}
    given |= {"model": endpoint.model, "base_url": endpoint.base_url}
    marks = {name: mark_of(value) for name, value in given.items()}
    metrics = marks_of(metric, "metric")
    folder = Path(os.path.abspath(workspace or _free_folder(mark_of(marks), marks | metrics)))
    project = folder / _PROJECT

    if has_run(folder) and not project.is_dir():
        raise UsageError(f"{folder} was not made by rsihub.optimize. Name a new `workspace`.")
    with layout.claim(folder):
        changed = _changed(folder, marks | metrics)
        if changed and _has_scores(folder):
            raise UsageError(
                f"{', '.join(changed[:5])}: not as when {folder} began, so its scores would not "
                "hold. Put that back to go on, or name a new `workspace`."
            )
        if changed or not (project / _MARKS).exists():
            _write(project, prompt, rows, asked, metric, mark_of(metrics), endpoint, method)
            _save(project / _MARKS, marks | metrics)
        _write_recipe(project, metric, endpoint, budget, recipe or {})
    try:
        _run(folder, metric, rows, progress=progress)
    finally:
        # What the metric changes itself, such as a cache or a log, is no part of its rule.
        now = marks_of(metric, "metric")
        stored = _stored(folder).items()
        _save(project / _MARKS, {k: v for k, v in stored if now.get(k) == metrics.get(k)})
    return _result(folder)


def _rows(examples: Any) -> list[Data]:
    listing = plain(examples)
    if isinstance(listing, Iterable) and not isinstance(listing, str | bytes | Mapping):
        rows = list(listing)
        if all(isinstance(row, Mapping) for row in rows):
            return rows
    raise UsageError(
        '`examples` must be a data frame, or a list of dicts like {"input": ..., "expected": ...}.'
    )


def _by_id(rows: Sequence[Data]) -> dict[str, Data]:
    """By their own `id` if each has another, and else by their number."""
    named = {str(row.get("id", "")).strip(): row for row in rows}
    if len(named) == len(rows) and "" not in named:
        return named
    return {str(number): row for number, row in enumerate(rows, start=1)}


def _option(columns: str | Sequence[str] | None) -> str | None:
    return columns if isinstance(columns, str | None) else ",".join(columns)


def _free_folder(name: str, marks: Mapping[str, str]) -> Path:
    """The run of this very call, or else a new one."""
    folders = (Path("runs", f"optimize-{name[:8]}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not _changed(folder, marks))


def _stored(folder: Path) -> dict[str, str]:
    path = folder / _PROJECT / _MARKS
    return json.loads(path.read_bytes()) if path.exists() else {}


def _save(path: Path, marks: Mapping[str, str]) -> None:
    (draft := path.with_suffix(".new")).write_text(json.dumps(marks, indent=0), encoding="utf-8")
    draft.replace(path)


def _changed(folder: Path, marks: Mapping[str, str]) -> list[str]:
    return [name for name, mark in _stored(folder).items() if marks.get(name) != mark]


def _has_scores(folder: Path) -> bool:
    if not has_run(folder):
        return False
    with Workspace(folder) as run:
        return run.standing.champion is not None


def _write(
    project: Path,
    prompt: str,
    rows: Sequence[Data],
    asked: Asked,
    metric: Metric | str,
    mark: str,
    endpoint: writing.Endpoint,
    method: str,
) -> None:
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    writing.find("recipes", method, "method")
    examples = project / "examples.jsonl"
    with examples.open("w", encoding="utf-8") as file:
        for name, row in _by_id(rows).items():
            cells = {str(k): _located(v) for k, v in row.items() if str(k).strip().lower() != "id"}
            file.write(json.dumps({"id": name, **cells}, default=_cell) + "\n")
    # A function, like the judge, needs no column of answers.
    scorer = metric if isinstance(metric, str) else "judge"
    try:
        table = writing.inspect_tasks(examples, project, asked, scorer, prompt)
    except ColumnsUnclear as error:
        arguments = " and ".join(f'{role}="COLUMN"' for role in error.roles)
        raise UsageError(
            f"The examples have the columns {error.columns}. Choose with {arguments}."
        ) from None
    is_used = "id" in (*listed(table.columns.input), *listed(table.columns.expected))
    if is_used and any(str(row.get("id")).strip() != name for name, row in _by_id(rows).items()):
        raise UsageError('The column "id" names the examples, so it must be unique. Rename it.')
    agent = attrs.evolve(template, include=(template.prompt_file,))
    own = agent.files() | seeding.prompt_files(agent, table.columns, prompt)
    files = {f"agent/{path}": data for path, data in own.items()}
    if not isinstance(metric, str):
        files["metric.py"] = STAND_IN.format(mark=mark).encode()
        scorer = "exact"
    write_capped(
        project,
        files,
        agent,
        lambda cap: writing.recipe(agent, method, table, scorer, endpoint, cap),
    )


def _located(cell: object) -> object:
    """The caller names a PDF or an image from the current folder, and the table lies elsewhere."""
    if isinstance(cell, list):
        return list(map(_located, cell))
    is_media = isinstance(cell, str | Path) and str(cell).rpartition(".")[2].lower() in MEDIA
    return os.path.abspath(str(cell)) if is_media and os.path.isfile(str(cell)) else cell


def _cell(value: object) -> object:
    return str(value) if (data := plain(value)) is value else data


def _write_recipe(
    project: Path, metric: Metric | str, endpoint: writing.Endpoint, budget: Data | None, more: Data
) -> None:
    """The recipe that is run: `init`'s, with what this call adds."""
    document = read_document(project / "recipe.toml")
    if budget is not None:
        # Without `search_trials`, a search would take the cap for a sum to spend.
        length = {k: v for k, v in document["budget"].items() if k == "search_trials"}
        document["budget"] = {**length, **budget}
    if not isinstance(metric, str):
        document["tasks"]["scorer"] = "metric.py:Metric"
    document["models"]["solver"] |= {"api_key_env": key} if (key := endpoint.api_key_env) else {}
    try:
        text = tomli_w.dumps(overlay(document, dict(more)))
    except TypeError as error:
        raise UsageError(f"`budget` and `recipe` must hold what TOML can: {error}.") from None
    (project / _OWN).write_text(text, encoding="utf-8")


def _run(folder: Path, metric: Metric | str, rows: Sequence[Data], *, progress: bool) -> None:
    recipe = load_recipe(folder / _PROJECT / _OWN)
    if not isinstance(metric, str):
        scorer = attrs.evolve(recipe.tasks.scorer, instance=Scorer(metric, _by_id(rows)))
        recipe = attrs.evolve(recipe, tasks=attrs.evolve(recipe.tasks, scorer=scorer))
    plan = prepare(recipe, workspace=folder)
    with display.progress(folder) if progress else nullcontext() as listener:
        run_to_end(run_plan(plan, folder, [listener] if listener else []))


def _result(folder: Path) -> Optimized:
    with Workspace(folder) as run:
        summary = run.status()
        return Optimized(
            prompt=run.files()[template.prompt_file].decode("utf-8-sig").strip(),
            verdict=summary.sealed.verdict if summary.sealed else None,
            interval=summary.sealed.interval if summary.sealed else None,
            workspace=folder,
            summary=summary,
            overview=status_of(run),
        )
