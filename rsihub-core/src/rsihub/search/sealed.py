"""The sealed comparison of the seed and the champion."""

import random
from collections.abc import Sequence

import attrs

from rsihub.archive.events import Compared, Drawn, Evaluated, Schedule, Unsealed
from rsihub.archive.history import History, Standing
from rsihub.base.codec import digest
from rsihub.base.records import SEED, Split, Task
from rsihub.measure.bench import Bench
from rsihub.measure.duel import Duel
from rsihub.measure.scores import total_usd
from rsihub.measure.sequence import Conclusion, looks_of
from rsihub.measure.sides import distinct
from rsihub.search.origin import among
from rsihub.search.preflight import Plan


async def compare(plan: Plan, bench: Bench) -> None:
    """Raises BudgetExhausted, and InfrastructureError if the machinery has broken down."""
    store, history = bench.store, bench.store.history
    champion = history.champion
    assert champion is not None
    if history.is_compared and not _is_worth_opening(plan, bench):
        return
    if history.is_compared or history.unsealed != Unsealed(champion=champion):
        store.append(Unsealed(champion=champion))
    seed, best = (history.committed[name].tree for name in (SEED, champion))
    name = request_of(champion, history.openings)
    lot = f"{plan.recipe.experiment.seed}/{name}/{best}"
    drawn = {t.id: t.digest for each in history.drawn for t in store.ledger.get(each, list[Task])}
    # No condition covers an unused row, so one may have been edited. An id stands for one task.
    spare = [task for task in plan.spare if drawn.get(task.id, task.digest) == task.digest]
    plan = attrs.evolve(plan, spare=spare)
    schedule = plan.schedule(chance_of(history), alone=seed == best)
    known = {*drawn, *(task.id for task in plan.tasks[Split.SEALED])}

    def draw(tasks: Sequence[Task]) -> None:
        if new := [task.portable() for task in tasks if task.id not in known]:
            store.append(Drawn(tasks=store.ledger.put(new)))
            known.update(task.id for task in new)

    tasks = _in_order(plan, history, name, lot, with_spare=schedule.rows > schedule.size)
    duel = Duel(bench, (seed, best), tasks, name=name, lot=lot, before_use=draw)
    conclusion = await duel.run(schedule)
    size = conclusion.sides.size
    cells = sorted(duel.board.cells(*size))
    evaluations = [
        Evaluated(
            candidate=candidate,
            split=Split.SEALED,
            contract=history.committed[candidate].contract,
            trials=store.ledger.put([trial.id for trial in duel.board.trials(side, cells)]),
            score=conclusion.sides.figures[:2][side],
            usd=total_usd(duel.board.trials(side, cells)),
        )
        for candidate, side in {champion: 1, SEED: 0}.items()
    ]
    order = store.ledger.put([task.id for task in tasks[: size[0]]])
    result = compared(champion, conclusion, schedule, plan.recipe.tasks.metric, order)
    store.append(*reversed(evaluations), result)


def request_of(champion: str, opening: int) -> str:
    return f"{champion}/{Split.SEALED}/{opening}"


def chance_of(history: Standing) -> int:
    """Of the latest opening, with those that the run has inherited."""
    origin = history.created.origin if history.created else None
    return max(1, len(history.chances) + (max(origin.opened, origin.unproved) if origin else 0))


def compared(
    champion: str, conclusion: Conclusion, schedule: Schedule | None, metric: str, order: str | None
) -> Compared:
    sides = conclusion.sides
    return Compared(
        champion_id=champion,
        tasks=len(sides.seed),
        seed=sides.figures[0],
        champion=sides.figures[1],
        interval=conclusion.gain.interval,
        verdict=conclusion.gain.verdict,
        left_out=sides.left_out,
        one_sided=sides.one_sided,
        metric=metric,
        schedule=schedule,
        order=order,
        repetitions=sides.size[1],
        looks=conclusion.looks,
        ending=conclusion.ending,
    )


def _is_worth_opening(plan: Plan, bench: Bench) -> bool:
    """For a new champion or ground, or a result that the budget left open and could now settle."""
    history = bench.store.history
    last = history.compared
    if last is None or last.champion_id != history.champion or history.has_moved:
        return True
    if (last.ending, last.verdict) != ("budget", "inconclusive") or last.schedule is None:
        return False
    tasks, repetitions = looks_of(last.schedule)[last.looks]
    return bench.budget.affords(2 * tasks * repetitions)


def _in_order(plan: Plan, history: History, name: str, lot: str, with_spare: bool) -> list[Task]:
    """Rows that no earlier opening has run come first, and of either kind the split's own.

    Those are in the order of a hash, so that all runs on one split share their first look's tasks.
    """
    own = distinct(plan.tasks[Split.SEALED])
    tasks = sorted(distinct([*own, *plan.spare] if with_spare else own), key=lambda t: t.digest)
    random.Random(lot).shuffle(tasks)
    trials = history.trials.values()
    used = {t.task for t in trials if t.split is Split.SEALED and t.request != name}
    if plan.inherited and plan.inherited.origin.opened:
        used |= {task.id for task in among(plan.inherited.exposure.sealed, tasks)}
    places = {each: n for n, each in enumerate(sorted((task.digest for task in own), key=digest))}
    return sorted(tasks, key=lambda task: (task.id in used, places.get(task.digest, len(places))))
