"""`rsihub check --try`: a few real trials, and what they say of the whole run's cost."""

import math
import random
import tempfile
from collections import Counter
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

import attrs

from rsihub.archive.events import Called, Tried
from rsihub.archive.ledger import Ledger
from rsihub.archive.store import open_store
from rsihub.base.concurrency import run_to_end
from rsihub.base.records import SEED, Call, Outcome, Split, Task
from rsihub.evidence.workspace.details import TaskResult
from rsihub.evidence.workspace.summary import Cost
from rsihub.gateway.apis import Usage
from rsihub.gateway.prices import cost
from rsihub.measure.conditions import scorer_model, task_model
from rsihub.measure.opening import open_bench
from rsihub.measure.pairs import Pair, Purpose
from rsihub.recipe.model import Caps
from rsihub.search.estimate import most_generations, most_trials
from rsihub.search.preflight import Plan
from rsihub.slots.traits import CallsAModel

EDIT = Usage(30_000, 4000)
"""The tokens that an operator's call is taken to use."""
CALLS_OF_AN_EDIT = 5
USUAL_GENERATIONS = 20
"""Of a search that says itself when it is done."""


@attrs.frozen(kw_only=True)
class Caller:
    who: str
    model: str
    calls: int | None
    """In these trials. None for an operator, as none was run."""


@attrs.frozen(kw_only=True)
class Forecast:
    """If the search uses all of its trials. A pair is for the shortest and the longest sealed
    comparison. Dollars are None where a price is unknown."""

    trials: tuple[int, int]
    sealed_trials: tuple[int, int]
    trials_usd: tuple[float, float] | None
    minutes: tuple[float, float]
    """Of the trials alone."""
    edits: int
    edits_usd: tuple[float, float] | None
    """Assumed, not measured: one to `CALLS_OF_AN_EDIT` calls of `EDIT` for each."""


@attrs.frozen(kw_only=True)
class Tryout:
    samples: tuple[TaskResult, ...]
    request: tuple[tuple[str, str], ...]
    """Who said what in the first, up to the model's reply. Empty if the agent called no model."""
    callers: tuple[Caller, ...]
    cost: Cost
    seconds: float
    """Of one trial, with its scorer's calls."""
    forecast: Forecast | None
    """None unless the agent finished every trial."""


def try_out(plan: Plan, count: int) -> Tryout:
    """Run the seed on `count` train tasks, and keep nothing. Raises RSIHubError."""
    train = plan.tasks[Split.TRAIN]
    tasks = random.Random(plan.recipe.experiment.seed).sample(train, min(count, len(train)))
    return run_to_end(_try_out(plan, tasks))


async def _try_out(plan: Plan, tasks: list[Task]) -> Tryout:
    with tempfile.TemporaryDirectory() as folder, open_store(Path(folder), plan.secrets) as store:
        seed = store.repository.write({}, plan.seed)
        async with open_bench(plan, store) as services:
            pairs = [Pair(seed, task) for task in tasks]
            measured = await services.bench.measure(pairs, Purpose(payer=SEED, name="try"))
        trials = measured.whole().trials
        calls = [entry.event.call for entry in store.ledger.entries(Called)]
        samples = tuple(TaskResult.of(trial, store.ledger) for trial in trials)
        request = _request(store.ledger, trials[0])
        spent = Cost.of(store.history.totals)
    scoring = sum(call.seconds for call in calls if call.role == "scorer")
    seconds = fmean(trial.seconds for trial in trials) + scoring / len(trials)
    usd = None if spent.usd is None else spent.usd / len(trials)
    works = all(trial.outcome is Outcome.FINISHED for trial in trials)
    return Tryout(
        samples=samples,
        request=request,
        callers=_callers(plan, calls),
        cost=spent,
        seconds=seconds,
        forecast=_forecast(plan, usd, seconds) if works else None,
    )


def _request(ledger: Ledger, trial: Tried) -> tuple[tuple[str, str], ...]:
    steps = ledger.get(trial.trajectory, dict[str, Any])["steps"] if trial.trajectory else ()
    # Only a real reply has metrics, and no worked example.
    sent = takewhile(lambda step: "metrics" not in step, steps)
    return tuple((step["source"], step["message"]) for step in sent)


def _operators_models(plan: Plan) -> dict[str, str]:
    """The table of each operator that has a `model` setting, by its slot and name."""
    recipe = plan.recipe
    return {
        f"{each.slot} ({each.name})": table
        for each in recipe.bindings
        if isinstance(each.instance, CallsAModel)
        if (table := each.instance.model or recipe.operator_model)
    }


def _callers(plan: Plan, calls: list[Call]) -> tuple[Caller, ...]:
    recipe = plan.recipe
    made = Counter((call.role, call.model) for call in calls if call.role != "control")
    tables = [("agent", table) for table in recipe.target.tables]
    for role, table in (*tables, ("task", task_model(recipe)), ("scorer", scorer_model(recipe))):
        if table:
            made[role, recipe.models[table].name] += 0
    return (
        *(Caller(who=who, model=model, calls=count) for (who, model), count in made.items()),
        *(
            Caller(who=who, model=recipe.models[table].name, calls=None)
            for who, table in _operators_models(plan).items()
        ),
    )


def _forecast(plan: Plan, usd: float | None, seconds: float) -> Forecast:
    recipe, edits = plan.recipe, most_generations(plan)
    caps, at_once = recipe.budget, recipe.evaluator.concurrency
    sealed = plan.trials_on(Split.SEALED)
    shortest, longest = (2 * sealed, plan.most_sealed_trials()) if edits else (sealed, sealed)
    uncapped = most_trials(attrs.evolve(plan, recipe=attrs.evolve(recipe, budget=Caps()))) or 0
    afforded = min(
        caps.trials_with(sealed=longest) or math.inf,
        caps.usd / usd if caps.usd and usd else math.inf,
        caps.hours * 3600 * at_once / seconds if caps.hours and seconds else math.inf,
    )
    trials = int(min(afforded, uncapped - longest + shortest)), int(min(afforded, uncapped))
    if recipe.operators["search"] and edits:
        edits = min(edits, USUAL_GENERATIONS)
        if afforded < math.inf:  # It goes on until its cap is used.
            most = int(afforded)
            trials = min(most, max(shortest, most - longest + shortest)), most
    prices = [cost(recipe.models[table], EDIT) for table in _operators_models(plan).values()]
    editing = edits * max(filter(None, prices), default=0.0)
    return Forecast(
        trials=trials,
        sealed_trials=(shortest, longest),
        trials_usd=None if usd is None else (usd * trials[0], usd * trials[1]),
        minutes=(seconds * trials[0] / at_once / 60, seconds * trials[1] / at_once / 60),
        edits=edits,
        edits_usd=None if None in prices else (editing, editing * CALLS_OF_AN_EDIT),
    )
