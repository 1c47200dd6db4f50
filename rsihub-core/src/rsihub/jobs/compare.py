"""`rsihub.compare`: several methods over several seeds, in one event loop."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeAlias

from rsihub.archive import layout
from rsihub.archive.events import Event
from rsihub.archive.ledger import Entry
from rsihub.base.concurrency import cancel, run_to_end
from rsihub.base.errors import RSIHubError, UsageError
from rsihub.evidence.comparison import Comparison
from rsihub.evidence.entrants import Entrant, compare_finished, read_runs
from rsihub.jobs.design import plan_runs, read_design
from rsihub.jobs.places import Place, absolute, default_folder
from rsihub.measure.opening import Pool
from rsihub.search.preflight import Plan, check_endpoints
from rsihub.search.run import run_plan

log = logging.getLogger("rsihub")

SUFFIX = "-comparison"

RunListener: TypeAlias = Callable[[Entrant, Entry[Event]], None]


def compare(
    *sources: Place,
    output: Place | None = None,
    listeners: Sequence[RunListener] = (),
    **settings: object,
) -> Comparison:
    """Run recipes over seeds and compare them, or compare finished workspaces.

    `settings` are keys of `[compare]`. The runs and the result are kept in `output`: by default
    `runs/NAME-comparison` beside the first recipe, and for workspaces nowhere. The same call
    resumes. A run that fails stops no other, and leaves the result short of `complete`. Raises
    UsageError before anything is spent, also if the conditions differ.
    """
    paths = [absolute(source) for source in sources]
    folder = absolute(output) if output else None
    if len({path.is_dir() for path in paths}) != 1 or (paths[0].is_dir() and settings):
        raise UsageError("Name either recipes to run, or finished workspaces and no settings.")
    if folder and (folder / layout.LEDGER).exists():
        raise UsageError(f"{folder} holds a run. Name a new folder for the comparison.")
    if paths[0].is_dir():
        result = compare_finished(paths, folder or Path.cwd())
        if folder:
            with layout.claim(folder):
                result.save(folder)
        return result
    folder = folder or default_folder(paths[0], SUFFIX)
    design, methods = read_design(paths, settings)
    plans = plan_runs(design, methods, folder)
    for recipe in {entrant.method: plan.recipe for entrant, plan in plans.items()}.values():
        run_to_end(check_endpoints(recipe))
    order = [method.name for method in methods]
    entrants = sorted(plans, key=lambda entrant: order.index(entrant.method))
    budget = plans[entrants[0]].recipe.document["budget"]
    with layout.claim(folder):
        # So that a viewer finds it from the start.
        read_runs(entrants, folder, budget).save(folder)
        try:
            run_to_end(_run_all(plans, design.parallel, listeners))
        finally:
            result = read_runs(entrants, folder, budget)
            result.save(folder)
    return result


async def _run_all(
    plans: Mapping[Entrant, Plan], parallel: int | None, listeners: Sequence[RunListener]
) -> None:
    concurrency = min(plan.recipe.evaluator.concurrency for plan in plans.values())
    pool, room = Pool(concurrency), asyncio.Semaphore(parallel or concurrency)

    async def run(entrant: Entrant) -> None:
        own = [partial(listener, entrant) for listener in listeners]
        async with room:
            try:
                await run_plan(plans[entrant], entrant.folder, own, pool)
            except UsageError:
                raise
            except RSIHubError as error:
                log.warning("%s, seed %d failed: %r", entrant.method, entrant.seed, str(error))

    runs = [asyncio.create_task(run(entrant)) for entrant in plans]
    try:
        await asyncio.gather(*runs)
    finally:
        await cancel(runs)
