"""`rsihub.step` and `rsihub.finish`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from rsihub.archive.artifacts import Snapshot
from rsihub.archive.events import Revised
from rsihub.archive.reading import has_run
from rsihub.archive.store import Listener, Store, open_store
from rsihub.base.clock import Clock
from rsihub.base.concurrency import run_to_end
from rsihub.base.errors import (
    BadReply,
    BudgetExhausted,
    FatalError,
    InfrastructureError,
    UsageError,
)
from rsihub.base.records import Data, Split
from rsihub.evidence.workspace.reader import Workspace
from rsihub.jobs.outcome import StepOutcome, outcome_of
from rsihub.jobs.places import Place, absolute
from rsihub.jobs.revision import Baseline, checked
from rsihub.recipe.document import overlay, read_document
from rsihub.recipe.load import load_recipe
from rsihub.search.preflight import Plan, check_endpoints
from rsihub.search.run import adopt, sitting, stored_snapshot
from rsihub.slots.views import Reply

_CHAT_S = 600


def step(
    recipe: Place,
    workspace: Place,
    *,
    operators: Data | None = None,
    note: str = "",
    listeners: Sequence[Listener] = (),
) -> StepOutcome:
    """Run one transaction, or the rest of an interrupted one, and leave the sealed split shut.

    The first step's recipe is the baseline. Later it may differ in `[operators]` alone, and
    `operators` is laid over that table. Raises UsageError for a refused revision, which costs
    nothing and changes nothing.
    """
    with _steered(recipe, workspace, operators, note, listeners) as opened:
        return run_to_end(_one_step(*opened))


def finish(recipe: Place, workspace: Place, *, listeners: Sequence[Listener] = ()) -> Workspace:
    """End the steps: complete an open candidate, then compare seed and champion on sealed."""
    with _as_last_revised(recipe, workspace, listeners) as opened:
        run_to_end(_finish(*opened))
    return Workspace(absolute(workspace))


class Steering:
    """A run in steps, for a program that revises `[operators]` between them."""

    def __init__(self, recipe: Place, workspace: Place, listeners: Sequence[Listener] = ()) -> None:
        self._place = (recipe, workspace)
        self._listeners = listeners
        self.recipe = load_recipe(Path(recipe), {**read_document(Path(recipe)), "operators": {}})
        """Without its operators, which a revision may have replaced."""

    def latest(self) -> StepOutcome | None:
        """None before the first step. Its `candidate` is None while one is unfinished."""
        if not has_run(folder := Path(self._place[1])):
            return None
        with Workspace(folder) as run:
            if not run.standing.revisions:
                return None
        with _as_last_revised(*self._place) as (plan, store, _):
            history = store.history
            is_whole = len(history.opened) == len(history.views) > 1
            stop = "the sealed split has been opened" if history.unsealed else None
            return outcome_of(plan, store, history.views[-1].id if is_whole else None, stop)

    def revised(self, changes: Data) -> Data:
        """The whole table with `changes` laid over it. Raises UsageError if a step would."""
        with _as_last_revised(*self._place) as (plan, store, _):
            document = overlay(dict(plan.recipe.document), {"operators": dict(changes)})
            checked(plan.recipe.path, document, Baseline.of(store.ledger), store.folder)
        operators: Data = document["operators"]
        return operators

    def chat(self, model: str, messages: Sequence[Data]) -> Reply:
        """A call in the run's budget. Raises BudgetExhausted if no further candidate would fit."""
        with _as_last_revised(*self._place) as opened:
            return run_to_end(_consult(*opened, model, messages))

    def step(self, operators: Data | None = None, note: str = "") -> StepOutcome:
        """`operators` is the whole table. The first step takes the recipe's own."""
        with _steered(*self._place, operators, note, self._listeners, replace=True) as opened:
            return run_to_end(_one_step(*opened))

    def finish(self) -> Workspace:
        return finish(*self._place, listeners=self._listeners)


async def _consult(
    plan: Plan, store: Store, seed_tree: str, model: str, messages: Sequence[Data]
) -> Reply:
    payer = f"c{len(store.history.views)}"
    async with sitting(plan, store, seed_tree) as run:
        budget, gateway = run.services.bench.budget, run.services.gateway
        try:
            budget.require(plan.trials_on(Split.GATE), payer)
            with gateway.session(
                model, role="driver", candidate=payer, clock=Clock(), timeout_s=_CHAT_S
            ) as session:
                async with budget.within_hours(payer):
                    return await session.chat({"messages": list(messages)})
        except (BadReply, BudgetExhausted) as error:
            refusal = error  # The sitting itself has not failed.
    raise refusal


def _as_last_revised(
    recipe: Place, workspace: Place, listeners: Sequence[Listener] = ()
) -> AbstractContextManager[tuple[Plan, Store, str]]:
    """With the `[operators]` of the latest step. Raises UsageError if there was none."""
    with Workspace(Path(workspace)) as run:
        if not (revisions := run.standing.revisions):
            raise UsageError(f"{workspace} has had no step. `rsihub run` finishes it.")
        operators = run.ledger.get(revisions[-1].recipe, Snapshot).document.get("operators", {})
    return _steered(recipe, workspace, operators, "", listeners, replace=True)


@contextmanager
def _steered(
    recipe: Place,
    workspace: Place,
    operators: Data | None,
    note: str,
    listeners: Sequence[Listener],
    *,
    replace: bool = False,
) -> Iterator[tuple[Plan, Store, str]]:
    """The checked plan, its open workspace with the revision recorded, and the seed's tree."""
    path, folder = absolute(recipe), absolute(workspace)
    baseline = None
    if has_run(folder):
        with Workspace(folder) as run:
            baseline = Baseline.of(run.ledger)
    document, versions = read_document(path), []
    if baseline is None:
        plan, named = checked(path, document, None, folder)
        versions.append((plan, named))
        baseline = Baseline(snapshot=plan.snapshot(), files=named.files, paths=named.paths)
    if operators is not None:
        changes = {"operators": dict(operators)}
        document = document | changes if replace else overlay(document, changes)
    if operators is not None or not versions:
        versions.append(checked(path, document, baseline, folder))
    plan = versions[-1][0]
    run_to_end(check_endpoints(plan.recipe))
    with open_store(folder, plan.secrets) as store:
        seed_tree, put = adopt(plan, store), store.ledger.put
        for each, named in versions:
            earlier, snapshot = store.history.revisions, stored_snapshot(each, store.ledger)
            if not earlier or earlier[-1].recipe != snapshot:
                texts = {name: put(text) if text else None for name, text in named.files.items()}
                store.append(
                    Revised(
                        recipe=snapshot,
                        note=note * (each is plan),
                        files=texts,
                        paths=tuple(named.paths),
                    )
                )
        store.listeners += listeners
        yield plan, store, seed_tree


async def _one_step(plan: Plan, store: Store, seed_tree: str) -> StepOutcome:
    history = store.history
    if history.unsealed:
        raise UsageError(
            f"The sealed split of {store.folder} has been opened, so no step may follow. Start a "
            "new workspace."
        )
    generation, recipe = max(1, len(history.views)), plan.recipe
    most = generation if recipe.operators["search"] else recipe.experiment.generations
    try:
        async with sitting(plan, store, seed_tree) as run:
            try:
                stop = await run.search(min(generation, most))
            except BudgetExhausted as error:
                stop = str(error)
    except FatalError as error:
        error.notes.clear()
        raise
    except InfrastructureError:
        # The cause may quote a gate task.
        raise InfrastructureError(
            f"The step failed through the infrastructure. A person can see why with `rsihub "
            f"status {store.folder}`. Then run the same step again."
        ) from None
    made = f"c{generation}"
    return outcome_of(plan, store, made if made in history.finished else None, stop)


async def _finish(plan: Plan, store: Store, seed_tree: str) -> None:
    async with sitting(plan, store, seed_tree) as run:
        await run.finish(len(store.history.opened) - 1)
