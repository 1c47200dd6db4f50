"""The result of `rsihub compare`. The field names are those of its `comparison.json`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

import attrs

from rsihub.archive.stored import read_record, write_record, write_text
from rsihub.base.errors import UsageError
from rsihub.base.records import Data
from rsihub.evidence.sections import (
    Row,
    Section,
    as_markdown,
    dollars,
    number,
    percent,
    points,
)
from rsihub.measure import stats

RESULT = "comparison.json"


@attrs.frozen(kw_only=True)
class Point:
    """The champion's gate score when a candidate finished, and the spend up to then."""

    gate: float
    trials: int
    usd: float | None


@attrs.frozen(kw_only=True)
class ComparedRun:
    method: str
    seed: int
    workspace: str
    """Its path from the comparison's folder."""
    problem: str | None = None
    """Why it has no sealed result. Such a run is in no mean."""
    champion: str | None = None
    sealed: float | None = None
    """The champion's score."""
    gain: stats.Estimate | None = None
    """Over this run's own trials of the seed agent, as its report gives it."""
    metric: str = "mean"
    """Of `gain` alone."""
    opened: int = 0
    trials: int = 0
    usd: float | None = None
    seconds: float = 0.0
    curve: tuple[Point, ...] = ()


@attrs.frozen(kw_only=True)
class MethodResult:
    """Means over the method's runs that have a sealed result."""

    name: str
    runs: int
    sealed: float
    gain: stats.Estimate
    """Over `Comparison.baseline`. The interval is at 95%, over seeds and tasks."""
    trials: float
    usd: float | None


@attrs.frozen(kw_only=True)
class Difference:
    method: str
    baseline: str
    gain: stats.Estimate
    """`method` less `baseline`. The intervals of all differences hold at once, at 95%."""


@attrs.frozen(kw_only=True)
class Comparison:
    """Scores and gains are fractions of 1."""

    format: int = 1
    tasks: int
    """The sealed tasks that every run scored, or 0 before any run has a result."""
    unshared: int = 0
    """Those that only some of them scored."""
    budget: Data
    """The `[budget]` of each run."""
    baseline: float | None
    """The seed agent's sealed score, over all runs."""
    methods: tuple[MethodResult, ...]
    differences: tuple[Difference, ...]
    runs: tuple[ComparedRun, ...]

    @property
    def complete(self) -> bool:
        return not any(run.problem for run in self.runs)

    @property
    def conclusion(self) -> str:
        """Which method is best, and whether that is established."""
        if not self.methods and self.unshared:
            return "The runs have no sealed task in common."
        if not self.methods:
            return "No run has a sealed result yet."
        best = max(self.methods, key=lambda each: each.sealed)
        over_seed = {
            "improved": "Its gain over the seed is established.",
            "worse": "It is worse than the seed.",
            "inconclusive": "Its gain over the seed is not established.",
        }[best.gain.verdict]
        if not (others := [each.name for each in self.methods if each is not best]):
            return f"{best.name} is the only method with a result. {over_seed}"
        wins = {(d.method, d.baseline) for d in self.differences if d.gain.verdict == "improved"}
        wins |= {(d.baseline, d.method) for d in self.differences if d.gain.verdict == "worse"}
        close = ", ".join(name for name in others if (best.name, name) not in wins)
        lead = "its lead over every other method is established"
        lead = f"no lead over {close} is established" if close else lead
        top = f"{best.name} has the highest sealed score, {percent(best.sealed)}"
        return f"{top}, {'but' if close else 'and'} {lead}. {over_seed}"

    def sections(self) -> list[Section]:
        """The tables and sentences that every format shows."""
        ends = ("low (95%)", "high (95%)", "verdict")
        methods: list[Row] = [
            (
                each.name,
                number(each.runs),
                percent(each.sealed),
                *_estimate(each.gain),
                number(each.trials),
                dollars(each.usd),
            )
            for each in self.methods
        ]
        pairs = [(f"{d.method} against {d.baseline}", *_estimate(d.gain)) for d in self.differences]
        runs: list[Row] = [
            (
                f"{run.method}, seed {run.seed}",
                percent(run.curve[-1].gate if run.curve else None),
                percent(run.sealed),
                *_estimate(run.gain),
                number(run.trials),
                dollars(run.usd),
            )
            for run in self.runs
        ]
        sections = [
            Section(
                "Methods",
                ("method", "runs", "sealed", "gain", *ends, "trials a run", "cost a run"),
                methods,
                list(self._remarks()),
            ),
            Section("Differences, corrected for their number", ("pair", "points", *ends), pairs),
            Section("Runs", ("run", "gate", "sealed", "gain", *ends, "trials", "cost"), runs),
        ]
        return [section for section in sections if section.rows or section.notes]

    def plot(self) -> str:
        """Score against spend, as an SVG document with no script and no link."""
        from rsihub.evidence.plot import plot

        return plot(self)

    def save(self, folder: Path) -> None:
        write_record(folder / RESULT, self)
        write_text(folder / "comparison.md", as_markdown(self.sections()))
        write_text(folder / "comparison.svg", self.plot())

    def _remarks(self) -> Iterator[str]:
        yield self.conclusion
        if self.baseline is not None:
            yield (
                f"The seed agent scores {percent(self.baseline)} on the {self.tasks} sealed tasks. "
                "Gains are in points, with intervals over seeds and tasks."
            )
        if self.unshared:
            yield (
                f"Not every run scored {self.unshared:,} of the sealed tasks, so those are left "
                "out. With `repetitions` set in [evaluator], each run takes the whole split."
            )
        for metric in sorted({run.metric for run in self.runs} - {"mean"}):
            yield f"Methods are ranked by mean score. Only each run's own gain is in {metric}."
        if any(method.runs == 1 for method in self.methods):
            yield "One run does not show how a method's runs vary. Give each two seeds or more."
        for run in self.runs:
            name = f"{run.method}, seed {run.seed}"
            if run.problem:
                yield f"{name} is left out, which may flatter its method: {run.problem}"
            elif run.opened > 1:
                yield f"The sealed split of {name} was opened {run.opened} times."


def _estimate(gain: stats.Estimate | None) -> Row:
    if gain is None:
        return (*[points(None)] * 3, "no result")
    return (*map(points, (gain.mean, *gain.interval)), gain.verdict)


def summarise(
    runs: Sequence[ComparedRun],
    scores: Mapping[ComparedRun, Mapping[str, tuple[float, float]]],
    budget: Data,
) -> Comparison:
    """`scores` has the seed's and the champion's sealed scores by task, for each finished run."""
    every = {task for own in scores.values() for task in own}
    # A task that one run lacks is left out of all, or they could not be paired.
    shared = sorted(every.intersection(*scores.values()))

    def side(run: ComparedRun, index: int) -> list[float]:
        return [scores[run][task][index] for task in shared]

    groups: dict[str, list[ComparedRun]] = {}
    for run in scores if shared else ():
        groups.setdefault(run.method, []).append(run)
    # One baseline for all, so that its noise cannot favour a method.
    seed = stats.by_task([side(run, 0) for run in scores])
    champions = {name: [side(run, 1) for run in group] for name, group in groups.items()}
    return Comparison(
        tasks=len(shared),
        unshared=len(every) - len(shared),
        budget=budget,
        baseline=fmean(seed) if seed else None,
        methods=tuple(
            MethodResult(
                name=name,
                runs=len(group),
                sealed=fmean(map(fmean, champions[name])),
                gain=stats.method_gain(seed, champions[name]),
                trials=fmean(run.trials for run in group),
                usd=None
                if any(run.usd is None for run in group)
                else fmean(run.usd or 0.0 for run in group),
            )
            for name, group in groups.items()
        ),
        differences=tuple(
            Difference(method=second, baseline=first, gain=gain)
            for (first, second), gain in stats.differences(champions).items()
        ),
        runs=tuple(runs),
    )


def open_comparison(folder: str | os.PathLike[str]) -> Comparison:
    """What `compare` stored there. Raises UsageError if it stored nothing."""
    if not (path := Path(folder, RESULT)).is_file():
        raise UsageError(f"{folder} holds no comparison. Name a folder that `compare` wrote.")
    return read_record(path, Comparison)
