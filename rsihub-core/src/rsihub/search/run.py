"""A whole run on a workspace: the seed, the generations, then the sealed comparison."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

from rsihub.archive import layout
from rsihub.archive.artifacts import Snapshot
from rsihub.archive.events import Created, RunState, Started, Stopped
from rsihub.archive.history import Standing
from rsihub.archive.ledger import Ledger
from rsihub.archive.store import Listener, Store, open_store
from rsihub.archive.trees import BadTree
from rsihub.base.errors import BudgetExhausted, FatalError, UsageError
from rsihub.base.records import Reason, Split
from rsihub.measure.conditions import differences
from rsihub.measure.opening import Pool, Services, open_bench
from rsihub.search.estimate import most_generations, trials_to_a_first_look
from rsihub.search.generations import Generations
from rsihub.search.observers import observed
from rsihub.search.preflight import Plan, check_endpoints
from rsihub.search.rounds import run_rounds
from rsihub.search.sealed import compare

log = logging.getLogger("rsihub")

_ALIVE = "alive"
_HEARTBEAT_S = 1
_NOMINATING = ("search", "record", "reflect")


async def run_plan(
    plan: Plan, folder: Path, listeners: Sequence[Listener] = (), pool: Pool | None = None
) -> None:
    """Create the workspace or resume it. Raises RSIHubError unless the run finishes."""
    is_new = not layout.is_workspace(folder)
    if is_new:
        await check_endpoints(plan.recipe)
    with open_store(folder, plan.secrets) as store:
        standing = store.standing()
        if standing.is_steered:
            raise UsageError(
                f"{folder} is driven by `rsihub step`, which keeps its sealed split shut. Go on "
                "with that, or end it with `rsihub step --finish`."
            )
        seed_tree = adopt(plan, store)
        if _is_finished(standing, stored_snapshot(plan, store.ledger)):
            async with observed(plan.recipe.observers, folder):  # They may have fallen behind.
                return
        if not is_new:
            await check_endpoints(plan.recipe)
        store.listeners += listeners
        async with sitting(plan, store, seed_tree, pool) as run:
            await run.finish()


class Sitting:
    """The part of a run that one process does."""

    def __init__(
        self,
        plan: Plan,
        services: Services,
        generations: Generations,
        snapshot: str,
        seed_tree: str,
    ) -> None:
        self._plan = plan
        self.services = services
        self._generations = generations
        self._snapshot = snapshot
        self._seed_tree = seed_tree
        self.ending = Stopped(state=RunState.INTERRUPTED, message="waiting for the next step")

    async def search(self, last: int | None = None) -> str | None:
        """Go on to the end, or up to generation `last`. Returns why it ended sooner, if it did."""
        plan, generations = self._plan, self._generations
        await generations.evaluate_seed(self._seed_tree)
        if plan.recipe.operators["search"]:
            return await run_rounds(plan, self.services, generations, self._snapshot, last)
        return await generations.run(plan.recipe.experiment.generations if last is None else last)

    async def finish(self, last: int | None = None) -> None:
        """Search, then compare the seed and the champion on the sealed split."""
        bench, history = self.services.bench, self.services.bench.store.history
        message = await self.search(last) or self._generations.nothing_worked() or ""
        if message.startswith("budget") and all(
            c.reason is Reason.BUDGET for c in history.views[1:]
        ):
            message += f" before any candidate was evaluated. {self._generations.needed()}"
        try:
            await compare(self._plan, bench)
        except BudgetExhausted as error:
            sides = 1 if history.champion == history.views[0].id else 2
            needed = bench.budget.needed_for(sides * self._plan.trials_on(Split.SEALED))
            message = f"{error} before the sealed comparison was complete. {needed}"
        self.ending = Stopped(state=RunState.FINISHED, message=message)


@asynccontextmanager
async def sitting(
    plan: Plan, store: Store, seed_tree: str, pool: Pool | None = None
) -> AsyncIterator[Sitting]:
    """Records that it started and how it stopped, with the recipe's observers looking on."""
    async with (
        observed(plan.recipe.observers, store.folder),
        _recorded(plan, store, seed_tree, pool) as run,
    ):
        yield run


@asynccontextmanager
async def _recorded(
    plan: Plan, store: Store, seed_tree: str, pool: Pool | None
) -> AsyncIterator[Sitting]:
    snapshot, is_driven = stored_snapshot(plan, store.ledger), bool(plan.recipe.operators["search"])
    store.append(
        Started(
            recipe=snapshot,
            sandbox=plan.backend,
            generations=most_generations(plan),
            recipe_path=os.path.relpath(plan.recipe.path, store.folder),
            sealed_trials=plan.trials_on(Split.SEALED),
            is_driven=is_driven,
            max_trials=trials_to_a_first_look(plan) if is_driven else plan.recipe.budget.trials,
            max_usd=plan.recipe.budget.usd,
            nominators=tuple(each.key for each in plan.recipe.bindings if each.slot in _NOMINATING),
        )
    )
    heartbeat = asyncio.create_task(_beat(store))
    try:
        origin, sealed = plan.recipe.experiment.start_from, plan.trials_on(Split.SEALED)
        async with (
            open_bench(
                plan, store, sealed_trials=sealed, others=[origin] if origin else [], pool=pool
            ) as services,
            aclosing(Generations(plan, services, snapshot)) as generations,
        ):
            yield (run := Sitting(plan, services, generations, snapshot, seed_tree))
    except BaseException as error:
        interrupted = isinstance(error, asyncio.CancelledError)
        state = RunState.INTERRUPTED if interrupted else RunState.FAILED
        with suppress(FatalError):  # The ledger itself may be what failed.
            store.append(Stopped(state=state, message=str(error)), settles=_ALIVE)
        raise
    finally:
        heartbeat.cancel()
    store.append(run.ending, settles=_ALIVE)


async def _beat(store: Store) -> None:
    """So that the time up to a kill counts against `budget.hours`, even with no event in it."""
    with suppress(FatalError):  # The run's next write meets it again.
        while True:
            store.ledger.set_pending(_ALIVE, Stopped(state=RunState.INTERRUPTED, message="killed"))
            await asyncio.sleep(_HEARTBEAT_S)


def adopt(plan: Plan, store: Store) -> str:
    """The seed's tree, once the workspace is known to be this recipe's."""
    standing, path = store.standing(), plan.recipe.path
    created = standing.created
    if created is None:
        return _create(plan, store)
    changes = list(differences(created.conditions, plan.conditions))
    seed = {name: content.blob for name, content in plan.seed.items()}
    stored = store.repository.files(created.seed_tree)
    kept = {k: v for k, v in stored.items() if not f"{k}/".startswith(plan.left_out_prefixes)}
    is_same_seed = seed in (stored, kept)
    if standing.champion is None and (changes or not is_same_seed):
        return _create(plan, store)  # Nothing stands on the old ones, which may be what was mended.
    if changes:
        raise UsageError(
            f"{path}: its conditions differ from those of {store.folder}, so its scores could not "
            "be ranked with the ones there:\n"
            + "".join(f"  {change}\n" for change in changes)
            + "Put them back to go on, or name a new --workspace. To start that one from the "
            "champion, name this workspace as `start_from` in [experiment]; the answers here that "
            "are still valid are then graded again, and not paid for."
        )
    if not is_same_seed:
        log.warning(
            "%s has changed since this workspace began. The run goes on from the stored seed; "
            "name a new --workspace to start from the changed files.",
            plan.recipe.experiment.start_from or plan.recipe.target.path,
        )
    return created.seed_tree


def _create(plan: Plan, store: Store) -> str:
    try:
        tree = store.repository.write({}, plan.seed)
    except BadTree as error:
        raise UsageError(f"{plan.recipe.target.path}: {error}. Rename it.") from None
    portable = {split: [task.portable() for task in part] for split, part in plan.tasks.items()}
    tasks, inherited = store.ledger.put(portable), plan.inherited
    store.append(
        Created(
            format=layout.FORMAT,
            seed_tree=tree,
            conditions=plan.conditions,
            tasks=tasks,
            origin=inherited.origin if inherited else None,
            exposure=store.ledger.put(inherited.exposure) if inherited else None,
        )
    )
    return tree


def _is_finished(standing: Standing, snapshot: str) -> bool:
    started, stopped = standing.started, standing.stopped
    if started is None or stopped is None:
        return False
    return stopped.state is RunState.FINISHED and started.recipe == snapshot


def stored_snapshot(plan: Plan, ledger: Ledger) -> str:
    """The latest sitting's if the recipe is the same, in whichever format that was written."""
    snapshot, started = plan.snapshot(), ledger.last(Started)
    if started and ledger.get(started.event.recipe, Snapshot) == snapshot:
        return started.event.recipe
    return ledger.put(snapshot)
