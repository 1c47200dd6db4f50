"""Progress on standard error: a line for each result, and on a terminal a live display below."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rsihub.archive import events
from rsihub.archive.ledger import Entry
from rsihub.archive.store import Listener
from rsihub.base.records import SEED, Outcome
from rsihub.cli.describe import fate_of, score_of
from rsihub.cli.output import one_line, printable
from rsihub.evidence.explorer import Explorer
from rsihub.evidence.workspace.activity import Activity, advance, duration
from rsihub.evidence.workspace.projection import project
from rsihub.evidence.workspace.summary import CandidateSummary, Cost

_ENDS = {
    Outcome.CRASHED: "crashed",
    Outcome.TIMEOUT: "ran out of time",
    Outcome.CAPPED: "passed the cap on one trial (budget.trial_usd)",
}
_QUIET_S = 30
_BAR = 20


class _Tally:
    """The whole run's figures, earlier processes included."""

    def __init__(self, started: events.Started, folder: Path) -> None:
        self._started = started
        self._end: float | None = None
        with Explorer(folder) as run:
            self._now = run.standing
            self._most_s = 3600 * run.recipe().get("budget", {}).get("hours", math.inf)
        self._began = time.monotonic() - self._now.seconds
        self._latest = next(reversed(self._now.finished.values()), None)

    def apply(self, entry: Entry[events.Event]) -> None:
        self._now.apply(entry)
        if isinstance(finished := entry.event, events.Finished):
            self._latest = finished
            # The seed's time says nothing of the operators'.
            if finished.generation and (run := self._now.totals.trials_run):
                whole = (
                    (time.monotonic() - self._began) / run * project(self._started, finished).trials
                )
                self._end = self._began + min(whole, self._most_s)

    def _goes_on(self, latest: events.Finished) -> bool:
        if (started := self._started).is_driven:
            return bool(latest.generation and (started.max_trials or started.max_usd))
        return latest.generation < started.generations

    def __str__(self) -> str:
        best, totals = self._now.best, self._now.totals
        parts = [f"best {best.score:.1%} ({best.candidate})"] if best else []
        spent = f"{totals.trials_run:,} trials, {Cost.of(totals)}"
        if self._latest and self._goes_on(self._latest):
            spent += f" (in the end {project(self._started, self._latest)})"
        parts.append(spent)
        if self._end and (left := self._end - time.monotonic()) >= 1:
            parts.append(f"about {duration(left)} left")
        return " | ".join(parts)


class _Progress:
    def __init__(self, folder: Path | None, *, live: bool) -> None:
        self._folder = folder
        self._live = live
        self._tally: _Tally | None = None
        self._of = ""
        self._doing: dict[str, Activity] = {}
        self._told_of: set[Outcome] = set()
        self._spoke = time.monotonic()
        self._held: list[str] | None = []

    def __call__(self, entry: Entry[events.Event]) -> None:
        event = entry.event
        advance(self._doing, event)
        if isinstance(event, events.Started) and self._folder:
            self._tally = _Tally(event, self._folder)
        elif self._tally:
            self._tally.apply(entry)
        line = self._unless_held(event, self._line(event))
        if not (line or self._live) and time.monotonic() - self._spoke > _QUIET_S:
            line = "\n".join(f"  {each}" for each in self._doing.values())
        if line:
            self._spoke = time.monotonic()
            # A closed pipe must not end a run.
            with suppress(OSError):
                print(printable(line), file=sys.stderr, flush=True)

    def __rich__(self) -> str:
        """Called in Rich's own thread."""
        lines = [f"{each} {_bar(each)}" for each in list(self._doing.values())]
        return "\n  ".join([*lines, str(self._tally or "")]).strip()

    def _unless_held(self, event: events.Event, line: str | None) -> str | None:
        """If the seed fails on every task, the error that ends the run says so, and only once."""
        if self._held is None or not isinstance(event, events.Tried | events.Finished):
            return line
        self._held += filter(None, [line])
        if isinstance(event, events.Tried) and event.candidate == SEED and event.outcome in _ENDS:
            return None
        lines, self._held = self._held, None
        return "\n".join(lines)

    def _line(self, event: events.Event) -> str | None:
        match event:
            case events.Started():
                self._of = "" if event.is_driven else f"/{event.generations}"
                if event.is_driven:
                    return f"Searching (sandbox: {event.sandbox})"
                return f"Running to generation {event.generations} (sandbox: {event.sandbox})"
            case events.Tried() if event.outcome in _ENDS and event.outcome not in self._told_of:
                self._told_of.add(event.outcome)
                return f"  the agent {_ENDS[event.outcome]} on {event.split} task {event.task}" + (
                    self._last_words(event) if event.outcome is Outcome.CRASHED else ""
                )
            case events.Finished():
                return self._result(event)
            case events.Renewed():
                return (
                    f"  {event.candidate} now has gate {event.score:.1%}: measured again, as "
                    "the scorer, `read`, `env`, an endpoint or `trial_usd` has changed"
                )
            case events.Unsealed() if event.champion == SEED:
                return "The seed is still the champion. Measuring it on the sealed split"
            case events.Unsealed():
                return f"Comparing the seed with {event.champion} on the sealed split"
        return None

    def _last_words(self, trial: events.Tried) -> str:
        if self._folder is None:
            return ""
        with Explorer(self._folder) as run:
            line = run.trial_details(trial).stderr.strip().rpartition("\n")[2]
        return f": {one_line(line, 200)}" if line else ""

    def _result(self, finished: events.Finished) -> str:
        candidate = CandidateSummary.of(finished)
        why = f": {one_line(candidate.detail, 160)}" if candidate.reason else ""
        result = f"gate {score_of(candidate)}, "
        if not self._of:  # A search has no gate.
            estimate = candidate.staged_score
            result = "" if estimate is None else f"estimate {estimate:.1%}, "
        line = f"[{finished.generation}{self._of}] {candidate.id} {result}{fate_of(candidate)}{why}"
        line += "" if self._live else f" | {self._tally}"
        return line + self._edit(finished)

    def _edit(self, finished: events.Finished) -> str:
        """On a line of its own, what the mutator said of it, or else the files that it changed."""
        if self._folder is None:
            return ""
        with Explorer(self._folder) as run:
            view = run.view(finished)
        said = one_line(view.summary or ", ".join(view.changed), 160)
        return f"\n  edit: {said}" if view.changed else ""


def _bar(activity: Activity) -> str:
    if not activity.wanted:
        return ""
    return ("█" * (_BAR * activity.done // activity.wanted)).ljust(_BAR, "░")


@contextmanager
def progress(folder: Path | None = None) -> Iterator[Listener]:
    """`folder` is the workspace, for a listener that is given every event of its run."""
    listener = _Progress(folder, live=sys.stderr.isatty())
    if not sys.stderr.isatty():
        yield listener
        return
    from rich.console import Console

    with Console(stderr=True, highlight=False, markup=False).status(listener):
        yield listener
