"""What an inconclusive comparison leaves open, and the cheapest way to settle it."""

import attrs

from rsihub.archive.events import Ending, Schedule
from rsihub.archive.reading import StoredRun
from rsihub.base.records import Split
from rsihub.evidence.sections import dollars
from rsihub.evidence.spending import search_trials_used
from rsihub.evidence.workspace.verdict import latest_sides
from rsihub.measure import stats
from rsihub.measure.scores import total_usd
from rsihub.measure.sequence import looks_of, risk_of
from rsihub.measure.sides import Scoreboard, Sides


@attrs.frozen(kw_only=True)
class Advice:
    largest_gain: float
    largest_loss: float
    """Both are the ends of the interval, and neither is negative."""
    tasks: int | None
    """About how many would give a verdict four times in five. None if nothing points to one."""
    trials: int | None
    """What the cheapest way takes."""
    usd: float | None
    text: str


def advice_on(run: StoredRun) -> Advice:
    """On its latest comparison."""
    (board, sides), compared = latest_sides(run), run.standing.compared
    assert compared is not None
    tasks, repetitions = sides.size
    schedule = compared.schedule or Schedule(size=tasks, rows=tasks, repetitions=repetitions)
    advice = advise(board, sides, compared.interval, schedule, compared.ending)
    if compared.ending == "budget" and (last := _generations_to_end_the_search(run)) is not None:
        first = f"Set `generations = {last}` too, or the search will spend it first."
        return attrs.evolve(advice, text=f"{advice.text} {first}")
    return advice


def _generations_to_end_the_search(run: StoredRun) -> int | None:
    """None if it would not go on under a larger budget."""
    started, snapshot = run.standing.started, run.snapshot()
    assert started
    assert snapshot
    if cap := snapshot.document.get("budget", {}).get("search_trials"):
        gate = len(run.tasks[Split.GATE]) * run.created.conditions["evaluator.repetitions"]
        # A search ends a little short of its cap, where no further candidate or round fits.
        if cap - search_trials_used(run) < (cap / 10 if started.is_driven else gate):
            return None
    if started.is_driven:
        return 0
    made = len(run.standing.finished) - 1
    return made if made < started.generations else None


def advise(
    board: Scoreboard,
    sides: Sides,
    interval: tuple[float, float],
    schedule: Schedule,
    ending: Ending,
    *,
    is_corrected: bool = True,
) -> Advice:
    """`is_corrected` says that another try counts as one more chance."""
    run = [trial for side in (0, 1) for trial in board.trials(side, board.cells(*sides.size))]
    usd_a_trial = None if (spent := total_usd(run)) is None else spent / len(run)
    before, after = list(sides.seed.values()), list(sides.champion.values())
    risk = risk_of(schedule.chance + is_corrected)
    tasks = stats.tasks_to_settle(before, after, risk, bar=schedule.bar)
    gain, loss = max(0.0, interval[1]), max(0.0, -interval[0])
    text = (
        f"A gain of up to {100 * gain:.1f} points and a loss of up to {100 * loss:.1f} are still "
        "plausible. "
    )
    trials = tasks and 2 * tasks * sides.size[1]
    if ending == "budget":
        looks = looks_of(schedule)
        later = [2 * rows * times for rows, times in looks[looks.index(sides.size) + 1 :]]
        trials = min(max(trials or 0, later[0]), later[-1])  # With less, it is not opened again.
        text += (
            f"The budget ended the comparison. Raise it by about {_price(trials, usd_a_trial)}, "
            "and run the same command again."
        )
    elif tasks is None or trials is None:
        text += (
            "The loss is as large as the margin, so more tasks would not settle it."
            if schedule.bar
            else "The two scored alike, so there is no difference for more tasks to settle."
        )
    else:
        text += (
            f"If the true gain is as measured, about {float(f'{tasks:.2g}'):,.0f} fresh tasks "
            f"would settle it four times in five, for {_price(trials, usd_a_trial)}; this "
            f"comparison had {len(before):,}."
        )
    usd = trials * usd_a_trial if trials and usd_a_trial is not None else None
    return Advice(
        largest_gain=gain, largest_loss=loss, tasks=tasks, trials=trials, usd=usd, text=text
    )


def _price(trials: int, usd_a_trial: float | None) -> str:
    return f"{trials:,} trials" + (f" ({dollars(trials * usd_a_trial)})" if usd_a_trial else "")
