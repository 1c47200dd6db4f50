"""A `Report` in tables and sentences."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import starmap
from typing import TYPE_CHECKING

from rsihub.base.records import SEED, Split
from rsihub.evidence.measurement import evaluations_section
from rsihub.evidence.sections import Figure, Row, Section, dollars, number, percent, points, times
from rsihub.slots.results import Table

if TYPE_CHECKING:
    from rsihub.evidence.report import Report
    from rsihub.evidence.results import Coverage

_ENDINGS = {
    "settled": ", and that settled it",
    "hopeless": ", and more trials were unlikely to settle it",
    "deterministic": ", and reruns scored the same",
    "budget": ", which is as far as the budget went",
    "complete": "",
}
_CARRIED = {
    "yes": "is borne out on the sealed split",
    "partly": "carried over to the sealed split only in part",
    "unproven": "is not confirmed by the sealed split",
    "no": "did not carry over to the sealed split",
}


def sections_of(report: Report) -> list[Section]:
    sections = [_verdict(report), _splits(report), _tasks(report), _mishaps(report)]
    sections += report.breakdown.sections() if report.breakdown else ()
    sections += [*starmap(table_section, report.tables.items()), *_spending(report)]
    if len(report.revisions) > 1:
        rows = [
            (f"revision {index}", ", ".join(each.candidates), each.note)
            for index, each in enumerate(report.revisions)
        ]
        sections.append(Section("Revisions", ("operators", "candidates", "note"), rows))
    sections.append(evaluations_section(report.evaluations))
    return [section for section in sections if section.rows or section.notes]


def _verdict(report: Report) -> Section:
    header = ("champion", "gain", "low (95%)", "high (95%)", "verdict", "won", "lost", "opened")
    rows: list[Row] = []
    if gain := report.sealed:
        figures = map(points, (gain.mean, *gain.interval))
        counts = map(number, (gain.won, gain.lost, report.opened))
        rows.append((str(report.champion), *figures, gain.verdict, *counts))
    return Section("Sealed gain, in points", header, rows, list(_remarks(report)))


def _remarks(report: Report) -> Iterator[str]:
    gain = report.sealed
    if origin := report.origin:
        yield f"The seed is {origin.candidate} of {origin.workspace} ({origin.commit:.12})."
    if report.opened > (1 if gain else 0):
        yield (
            f"The sealed split was opened {times(report.opened)}. "
            + (
                "The interval's lower end allows for each earlier chance of a false gain."
                if gain and gain.chance > 1
                else "If a look at it steered a later choice, confirm the result on fresh tasks."
            )
        )
    if names := report.renewed:
        yield (
            f"The gate scores of {', '.join(names[:5])}{', ...' * (len(names) > 5)} were measured "
            "again, as the scorer, `read`, `env`, an endpoint or `trial_usd` had changed. "
            "Candidates that had not been accepted keep their scores from before."
        )
    yield from report.unscored
    if gain is None:
        yield f"There is no sealed result yet (the run is {report.state}), so no gain is shown."
        return
    if report.champion == SEED:
        yield "No candidate beat the seed in the search, so the seed is the champion."
    else:
        yield on_the_looks(report.split(Split.SEALED).tasks, gain.repetitions, gain.ending)
    if gain.metric != "mean":
        yield f"That is in {gain.metric}, from {percent(gain.seed)} to {percent(gain.champion)}."
    if gain.advice:
        yield f"The interval includes zero. {gain.advice.text}"
    if gain.carried_over:
        gate = points(report.split(Split.GATE).gain)
        yield f"The gate gain of {gate} points {_CARRIED[gain.carried_over]}."


def on_the_looks(tasks: int, repetitions: int, ending: str) -> str:
    return f"Each side ran {tasks:,} tasks {times(repetitions)}{_ENDINGS[ending]}."


def _splits(report: Report) -> Section:
    def score(side: Coverage, tasks: int) -> Figure:
        if side.score is None:
            return Figure(None, f"ran {side.covered} of {tasks}" if side.covered else "not run")
        return percent(side.score)

    rows = [
        (
            each.split.value,
            number(each.tasks),
            score(each.seed, each.tasks),
            score(each.champion, each.tasks),
            *map(points, (each.gain, each.contribution)),
        )
        for each in report.splits
    ]
    notes = ["The search saw train and gate, so only the sealed row is evidence of a gain."]
    if report.whole_gain is not None:
        total = sum(each.tasks for each in report.splits)
        seed, champion = (
            percent(sum(getattr(each, side).score * each.tasks for each in report.splits) / total)
            for side in ("seed", "champion")
        )
        rows.append(("whole", number(total), seed, champion, *[points(report.whole_gain)] * 2))
    elif report.sealed:
        notes.append(
            "There is no total until both have run every train task: `rsihub evaluate DIR "
            "--split train --candidate ID` runs them."
        )
    header = ("split", "tasks", "seed", "champion", "gain", "contribution")
    return Section("Splits", header, rows, notes)


def _tasks(report: Report) -> Section:
    sealed = report.split(Split.SEALED)
    scores = {row.task: row for row in sealed.scores}
    rows: list[Row] = [
        (task, result, *(number(s, ".3g") for s in (scores[task].seed, scores[task].champion)))
        for result, tasks in (("lost", sealed.lost), ("won", sealed.won))
        for task in tasks
    ]
    return Section("Sealed tasks won and lost", ("task", "result", "seed", "champion"), rows)


def _mishaps(report: Report) -> Section:
    header = ("agent", "trials", "crashes", "time-outs", "cut-off replies", "over the cap")
    if (found := report.mishaps) is None:
        return Section("Mishaps", header, [])
    rows: list[Row] = [
        (name, *map(number, (it.trials, it.crashes, it.timeouts, it.cut_off, it.capped)))
        for name, it in (("seed", found.seed), ("champion", found.champion))
    ]
    return Section(f"Mishaps on the {found.split} split", header, rows)


def table_section(name: str, table: Table) -> Section:
    """What an operator has published."""
    header = table.columns

    def cell(value: str | float | None) -> str | Figure:
        return (
            value
            if isinstance(value, str)
            else number(value, ",.10g" if value and abs(value) >= 100 else ".3g")
        )

    rows: list[Row] = [tuple(cell(row.get(key)) for key in header) for row in table.rows]
    return Section(name[:1].upper() + name[1:], header, rows, [table.note] if table.note else [])


def _spending(report: Report) -> Iterator[Section]:
    spends = [(each.role, each.cost, each.seconds) for each in report.roles]
    rows: list[Row] = [
        (
            role,
            spent.figure,
            *map(number, (spent.calls, spent.input_tokens, spent.output_tokens)),
            number(seconds, ",.1f"),
        )
        for role, spent, seconds in (*spends, ("whole run", report.cost, report.seconds))
    ]
    notes = []
    if report.sealed and report.sealed.usd_per_point is not None:
        notes.append(f"Each sealed point cost {dollars(report.sealed.usd_per_point)}.")
    elif report.sealed:
        cause = "the cost is unknown" if report.cost.usd is None else "no gain is proven"
        notes.append(f"There is no cost for each sealed point, as {cause}.")
    header = ("role", "cost", "calls", "tokens in", "tokens out", "seconds")
    yield Section("Cost by role", header, rows, notes)
    trials = report.trials
    yield Section(
        "Trials by role",
        ("asked by", "trials", "cost", "seconds"),
        [
            (each.role, number(each.trials), dollars(each.usd), number(each.seconds, ",.1f"))
            for each in report.trial_roles
        ],
        [
            f"Not counted here: {trials.reused:,} reused, {trials.skipped:,} skipped, "
            f"{trials.unscored:,} started but never scored."
        ],
    )
