"""The cap that `rsihub init` writes: well above what the run should need, far below a runaway."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import attrs

from rsihub.base.errors import UsageError
from rsihub.gateway.apis import Usage
from rsihub.gateway.prices import cost
from rsihub.jobs.tryout import CALLS_OF_AN_EDIT, EDIT, USUAL_GENERATIONS
from rsihub.recipe.load import load_recipe
from rsihub.recipe.model import Caps
from rsihub.recipe.scoring import Grader
from rsihub.recipe.tasks import load_tasks
from rsihub.scaffold.writing import write
from rsihub.search.estimate import most_generations, most_trials
from rsihub.search.preflight import prepare
from rsihub.templates import Template

_RETRIES = 1.25
# Tokens of one call. An agent's has room for a prompt that grows, and for some reasoning.
_GROWTH, _REPLY = 2000, 1000
_CHARACTERS_A_TOKEN = 3
_UNREAD_TASKS = 100

FALLBACK = Caps(trials=5000)
"""What the recipe holds until it can be read and sized."""


def write_capped(
    folder: Path, files: Mapping[str, bytes], agent: Template, render: Callable[[Caps], str]
) -> Caps:
    """Write `files`, and the recipe that `render` gives for a suitable cap. Raises UsageError."""
    write(folder, {**files, "recipe.toml": render(FALLBACK).encode()})
    cap = suitable_cap(folder / "recipe.toml", agent)
    (folder / "recipe.toml").write_bytes(render(cap).encode())
    return cap


def suitable_cap(path: Path, agent: Template) -> Caps:
    """Dollars where the model's price is known, else trials.

    A search spends whatever it may, so it gets a cap of its own, which leaves the verdict room.
    """
    try:
        recipe = attrs.evolve(load_recipe(path), budget=Caps())
    except UsageError:  # `check` tells why.
        return FALLBACK
    inputs = [0] * _UNREAD_TASKS
    generations, trials, sealed = recipe.experiment.generations, None, 0
    with suppress(UsageError):  # It may not run yet, for want of Docker, say.
        tasks = load_tasks(recipe.tasks, seed=recipe.experiment.seed)
        inputs = [len(task.input) for part in tasks.values() for task in part]
        plan = prepare(recipe, tasks)
        generations, trials = most_generations(plan), most_trials(plan)
        sealed = plan.most_sealed_trials()
    if trials is None:
        generations = min(generations, USUAL_GENERATIONS)
        trials = (generations + 2) * len(inputs)
    prompt = recipe.target.path / agent.prompt_file
    characters = fmean(inputs) + (prompt.stat().st_size if prompt.is_file() else 0)
    model = recipe.models["solver"]
    call = cost(model, Usage(int(characters / _CHARACTERS_A_TOKEN) + _GROWTH, _REPLY))
    searching = _round_up(trials - sealed) if recipe.operators["search"] else None
    if not call:
        return Caps(trials=_round_up(trials * _RETRIES), search_trials=searching)
    calls = agent.calls + Grader(recipe.tasks.scorer.instance).calls_a_model
    edits = generations * CALLS_OF_AN_EDIT * (cost(model, EDIT) or 0.0)
    return Caps(usd=_round_up(trials * calls * call + edits), search_trials=searching)


def _round_up(amount: float) -> int:
    """To a whole number with two figures."""
    step: int = 10 ** max(0, len(str(int(amount))) - 2)
    return math.ceil(amount / step) * step
