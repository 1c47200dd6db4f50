"""The rounds of a `search` operator, which drives the loop itself."""

from functools import partial

from rsihub.archive.events import Began
from rsihub.archive.history import History
from rsihub.base.records import SEARCH, Remaining
from rsihub.measure.opening import Services
from rsihub.search.draft import Closed, Draft
from rsihub.search.failures import Streak
from rsihub.search.generations import Generations
from rsihub.search.preflight import Plan
from rsihub.search.round import Round
from rsihub.search.workers.lane import Lane
from rsihub.slots.views import Candidate

_IDLE_ROUNDS = 10


async def run_rounds(
    plan: Plan, services: Services, generations: Generations, snapshot: str, last: int | None
) -> str | None:
    """Until the search ends, or has made generation `last`. Returns why it ended, if it did."""
    recipe, store = plan.recipe, services.bench.store
    history, (binding,) = store.history, recipe.operators["search"]
    rounds = history.steps[SEARCH]
    if history.round and history.round.recipe == snapshot and len(rounds) > history.round.round:
        failure = rounds[-1].failure
        if (failure and failure.stop) or not history.is_searching:
            return failure.detail if failure else None
    if history.round and recipe.experiment.generations:
        await generations.check_on_the_seed()
    lane = Lane(SEARCH, [binding], services.sandbox, store.repository)
    streak, idle = Streak("rounds"), 0
    trees = {each.tree for each in history.committed.values()}
    try:
        while recipe.experiment.generations and (last is None or len(history.views) <= last):
            known, before = len(history.views), (len(trees), len(history.answers))
            draft = _draft(plan, _began(services, snapshot), lane, services)
            current = partial(Round, plan, generations, endings := list[str]())
            try:
                await generations.steps.take(draft, binding, more=current)
                streak.count(None)
            except Closed as closed:
                endings += [closed.failure.detail] * closed.failure.stop
                streak.count(closed.failure)
            # Edits that fail or repeat use up no trials, so a cap alone would never end them.
            made = (history.committed.get(each.id) for each in history.views[known:])
            trees.update(each.tree for each in made if each)
            idle = idle + 1 if before == (len(trees), len(history.answers)) else 0
            endings += [each.stop for each in generations.stops if each.stop]
            if endings or idle == _IDLE_ROUNDS:
                return endings[0] if endings else f"{binding.name} has nothing more to try"
    finally:
        await lane.stop()
    return None


def _began(services: Services, snapshot: str) -> Began:
    store = services.bench.store
    history, number = store.history, len(store.history.steps[SEARCH])
    if not history.round or (history.round.round, history.round.recipe) != (number, snapshot):
        left = services.bench.budget.left(SEARCH)
        store.append(Began(round=number, recipe=snapshot, visible=len(history.views), budget=left))
    assert history.round is not None
    return history.round


def proposals_made(history: History, visible: int) -> int:
    """Among the first `visible` candidates. They are what `generations` counts in a search."""
    requests = (history.opened[each.id].request for each in history.views[:visible])
    return sum(each.startswith("propose") for each in requests)


def _draft(plan: Plan, began: Began, lane: Lane, services: Services) -> Draft:
    proposals = None
    if began.budget == Remaining():
        made = proposals_made(services.bench.store.history, began.visible)
        proposals = max(0, plan.recipe.experiment.generations - made)
    return Draft(
        view=Candidate(id=SEARCH, generation=began.round + 1),
        visible=began.visible,
        lane=lane,
        surface=plan.recipe.surface,
        earlier=(),
        steps=began.round,
        budget=began.budget,
        proposals=proposals,
    )
