"""Starting and stopping the services that trials need."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import NamedTuple

import attrs

from rsihub.archive import layout
from rsihub.archive.ledger import Ledger
from rsihub.archive.reading import has_run
from rsihub.archive.store import Store
from rsihub.gateway import Gateway
from rsihub.measure.bench import Bench
from rsihub.measure.budget import Budget
from rsihub.measure.format1 import Format1
from rsihub.measure.ground import Survey
from rsihub.measure.runtime import Host
from rsihub.measure.setup import Installs
from rsihub.measure.shelf import Shelf
from rsihub.measure.trial import TrialRunner
from rsihub.measure.trial_cap import TrialCap
from rsihub.recipe.model import Recipe
from rsihub.sandbox import Sandbox, open_sandbox


class Pool:
    """What the benches of one event loop share. A lone one has its own."""

    def __init__(self, concurrency: int) -> None:
        self.slots = asyncio.Semaphore(concurrency)
        """For trials, and for operators' commands and model calls."""
        self.calls = asyncio.Semaphore(concurrency)
        """For requests to providers, of which one trial may make several at once."""


@attrs.frozen(kw_only=True)
class Rig:
    """How a recipe's trials are run on this machine."""

    recipe: Recipe
    """Its target is the one that trials run: it names their copy, and reads its dependencies."""
    backend: str
    hidden: tuple[Path, ...]
    """What no agent or operator may read, apart from the workspace."""
    secrets: tuple[str, ...] = attrs.field(repr=False)

    def survey(self, *also_hidden: Path) -> Survey:
        return Survey(self.recipe, (*self.hidden, *also_hidden))


class Services(NamedTuple):
    bench: Bench
    sandbox: Sandbox
    gateway: Gateway
    installs: Installs


@asynccontextmanager
async def open_bench(
    rig: Rig,
    store: Store,
    *,
    sealed_trials: int = 0,
    seed_tree: str | None = None,
    others: Sequence[Path] = (),
    pool: Pool | None = None,
) -> AsyncIterator[Services]:
    """Room is kept for `sealed_trials` on each side. `others` are workspaces with answers."""
    recipe, created = rig.recipe, store.history.created
    concurrency = recipe.evaluator.concurrency
    pool = pool or Pool(concurrency)
    budget = Budget(recipe.budget, store, sealed_trials=sealed_trials, concurrency=concurrency)
    async with (
        open_sandbox(rig.backend, hidden=(*rig.hidden, store.folder)) as sandbox,
        Gateway(recipe.models, meter=budget, concurrency=concurrency, slots=pool.calls) as gateway,
        AsyncExitStack() as stack,
    ):
        ledgers = [
            stack.enter_context(closing(Ledger(each / layout.LEDGER)))
            for each in filter(has_run, others)
        ]
        host = Host(target=recipe.target, trees=store.repository, sandbox=sandbox, gateway=gateway)
        runner = await stack.enter_async_context(recipe.evaluator.runtime.instance.open(host))
        cap = TrialCap(recipe.budget.trial_usd, store, created.seed_tree if created else seed_tree)
        bench = Bench(
            store,
            TrialRunner(recipe, runner, sandbox, gateway, store.ledger, cap),
            budget,
            rig.survey(store.folder),
            Shelf(store, ledgers, Format1.of(store, recipe)),
            pool.slots,
        )
        yield Services(bench, sandbox, gateway, host.installs)
