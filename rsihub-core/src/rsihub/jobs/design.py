"""What a comparison will run: recipes and a `[compare]` table, as one plan for each run."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import attrs
from attrs.validators import ge, optional

from rsihub.archive.reading import has_run
from rsihub.base import strict
from rsihub.base.codec import digest, dumps
from rsihub.base.errors import UsageError
from rsihub.base.records import Data
from rsihub.evidence.entrants import Entrant, method_of, require_equal, snapshots_of, terms_of
from rsihub.evidence.spending import search_trials_used
from rsihub.evidence.workspace.reader import Workspace
from rsihub.recipe.document import overlay, read_document, ready_recipe
from rsihub.recipe.load import load_recipe
from rsihub.recipe.model import Caps, Recipe
from rsihub.recipe.paths import to_path
from rsihub.search.preflight import Plan, prepare

_MAX_RUNS = 1000


@attrs.frozen(kw_only=True)
class Design:
    """The `[compare]` table."""

    recipes: tuple[str, ...] = ()
    """Installed recipes, whose operators replace this file's, and `.toml` files."""
    sweep: Data = attrs.field(factory=dict)
    """Recipe keys, each with a list of values. Every combination is a method."""
    seeds: Any = 3
    """A list, or how many, counted from 1."""
    budget: Caps = attrs.field(factory=Caps)
    """For all runs together. Each gets an equal share, or its own `[budget]` if that is less."""
    parallel: int | None = attrs.field(default=None, validator=optional(ge(1)))
    """Runs in progress at once. By default `evaluator.concurrency`."""


@attrs.frozen(kw_only=True)
class Method:
    name: str
    path: Path
    document: dict[str, Any]


def read_design(paths: Sequence[Path], changes: Data) -> tuple[Design, list[Method]]:
    """The first recipe may hold the `[compare]` table, which `changes` are laid over."""
    first, base = paths[0], read_document(paths[0])
    try:
        table = {**strict.expect(base.get("compare", {}), dict), **changes}
        design = strict.make_converter().structure(table, Design)
        design = attrs.evolve(design, seeds=_seeds(design.seeds))
        axes = dict(_axes(design.sweep))
    except Exception as error:
        raise UsageError(f"{first}: {' '.join(strict.problems(error, 'compare'))}") from None
    methods = [_named(name, first, base) for name in design.recipes] or [_from_file(first)]
    methods += map(_from_file, paths[1:])
    runs = len(methods) * len(design.seeds) * math.prod(map(len, axes.values()))
    if runs > _MAX_RUNS:
        raise UsageError(f"{first}: {runs:,} runs are over the limit of {_MAX_RUNS:,}. Try fewer.")
    methods = [
        _swept(method, dict(zip(axes, values, strict=True)), alone=len(methods) == 1)
        for method in methods
        for values in itertools.product(*axes.values())
    ]
    names = [method.name for method in methods]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f'{first}: two methods are named "{twice[0]}". Rename or remove one.')
    return design, methods


def _seeds(written: object) -> list[int]:
    if type(written) is int and 1 <= written <= _MAX_RUNS:
        return list(range(1, written + 1))
    whole = isinstance(written, list) and all(type(seed) is int for seed in written)
    if isinstance(written, list) and whole and 0 < len(written) == len(set(written)):
        return written
    raise ValueError(f"seeds must be a count up to {_MAX_RUNS}, or a list of distinct numbers")


def _axes(table: Data, above: str = "") -> Iterator[tuple[str, list[object]]]:
    for key, values in table.items():
        if isinstance(values, dict):
            yield from _axes(values, f"{above}{key}.")
        elif not (isinstance(values, list) and values):
            raise ValueError(f"sweep.{above}{key} must be a list of the values to try")
        elif above + key == "experiment.seed":
            raise ValueError("the seed cannot be swept. List the seeds in `seeds`")
        else:
            dumps(values)
            yield above + key, values


def _from_file(path: Path) -> Method:
    return Method(name=path.stem, path=path, document=read_document(path))


def _named(name: str, path: Path, base: Data) -> Method:
    if name.endswith(".toml"):
        return _from_file(to_path(name, path.parent))
    shared = {key: value for key, value in base.items() if key != "operators"}
    return Method(name=name, path=path, document=overlay(ready_recipe(name, path), shared))


def _swept(method: Method, values: Data, *, alone: bool) -> Method:
    document, labels = method.document, [] if alone and values else [method.name]
    for key, value in values.items():
        change = reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value)
        document = overlay(document, change)
        labels.append(f"{key.removeprefix('operators.')}={dumps(value)}".replace('"', ""))
    document = {key: value for key, value in document.items() if key != "compare"}
    return Method(name=" ".join(labels), path=method.path, document=document)


def plan_runs(design: Design, methods: Sequence[Method], output: Path) -> dict[Entrant, Plan]:
    """Seed by seed, so that a comparison that is cut short is still balanced. Raises UsageError."""
    entrants = {
        Entrant(method=m.name, seed=seed, folder=output / _slug(m.name) / f"seed-{seed}"): m
        for seed in design.seeds
        for m in methods
    }
    spent = {folder: _spent(folder) for folder in output.glob("*/seed-*") if has_run(folder)}
    share = _share(design.budget, spent, [entrant.folder for entrant in entrants])
    # Each run must be blind to the others, and to their recipes if those lie in the agent.
    hidden = (output, *(method.path for method in methods))
    earlier = next((each.folder for each in entrants if each.folder in spent), None)
    checked = {
        m.name: prepare(_recipe(m, design.seeds[0], share, hidden), workspace=earlier)
        for m in methods
    }
    require_equal([(name, _terms(plan)) for name, plan in checked.items()])
    plans = {
        entrant: checked[m.name].under(_recipe(m, entrant.seed, share, hidden))
        for entrant, m in entrants.items()
    }
    for entrant, plan in plans.items():
        if entrant.folder in spent:
            _require_resumable(entrant.folder, plan, spent[entrant.folder], share)
    return plans


def _slug(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_=-]+", "-", name)[:60]
    return plain if plain == name else f"{plain}-{digest(name)[:6]}"


def _spent(folder: Path) -> dict[str, float]:
    with Workspace(folder) as run:
        totals = run.standing.totals
        return {
            "usd": totals.known_usd,
            "trials": totals.trials_run + totals.trials_unscored,
            "search_trials": search_trials_used(run),
            "hours": run.standing.seconds / 3600,
        }


def _share(total: Caps, spent: Mapping[Path, Data], folders: Sequence[Path]) -> dict[str, float]:
    """Equal shares, as a run that a common pot cut short could not be ranked with the rest."""
    share = {}
    for key, cap in attrs.asdict(total).items():
        if cap is not None and key in ("champion_usd", "trial_usd"):  # These are no totals.
            share[key] = cap
        elif cap is not None:
            left = cap - sum(used[key] for folder, used in spent.items() if folder not in folders)
            share[key] = left // len(folders) if key.endswith("trials") else left / len(folders)
            if share[key] <= 0:
                raise UsageError(f"compare.budget.{key} leaves nothing for a run. Raise it.")
    return share


def _recipe(method: Method, seed: int, share: Data, hidden: Sequence[Path]) -> Recipe:
    own = load_recipe(method.path, method.document)
    split_seed = own.experiment.seed if own.tasks.split_seed is None else own.tasks.split_seed
    caps = {key: min(cap, getattr(own.budget, key) or cap) for key, cap in share.items()}
    changes = {"experiment": {"seed": seed}, "tasks": {"split_seed": split_seed}, "budget": caps}
    # Set, it gives one look at the sealed split. Runs that stopped at will would share few tasks.
    changes["evaluator"] = {"repetitions": own.evaluator.repetitions}
    recipe = load_recipe(method.path, overlay(method.document, changes))
    return attrs.evolve(recipe, tasks=attrs.evolve(recipe.tasks, hide=(*own.tasks.hide, *hidden)))


def _terms(plan: Plan) -> Data:
    files = {path: content.blob for path, content in plan.seed.items()}
    return terms_of(plan.conditions, files, plan.recipe.document["budget"])


def _require_resumable(folder: Path, plan: Plan, spent: Data, share: Data) -> None:
    """A run that went on under other terms would be credited to the wrong method."""
    with Workspace(folder) as workspace:
        created, earlier = workspace.created, snapshots_of(workspace)
        stored = terms_of(created.conditions, workspace.repository.files(created.seed_tree), {})
        proposed = len(workspace.candidates) - 1
    same = stored == {**_terms(plan), "budget": {}}
    if not same or {*map(method_of, earlier)} - {method_of(plan.snapshot())}:
        raise UsageError(
            f"{folder} was run with another recipe, agent or task set. Put that back to go on, "
            "or name a new --output."
        )
    if proposed > plan.recipe.experiment.generations and not plan.recipe.operators["search"]:
        raise UsageError(f"{folder} has had {proposed} generations. Give the others as many.")
    for key, cap in plan.recipe.document["budget"].items():
        before = earlier[-1].document["budget"].get(key, math.inf) if earlier else cap
        if cap < before and spent.get(key, 0) > cap:
            whose = "compare.budget" if share.get(key) == cap else "budget"
            raise UsageError(
                f"{folder} has spent {spent[key]:g} {key}, and each run would now get only "
                f"{cap:g}. Raise {whose}.{key}."
            )
