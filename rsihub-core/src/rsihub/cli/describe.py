"""Results in words, for people."""

from collections import Counter

from rsihub.base.records import SEED, Status
from rsihub.base.text import table
from rsihub.cli.output import one_line
from rsihub.evidence.sections import points, times
from rsihub.evidence.workspace.reader import Workspace
from rsihub.evidence.workspace.summary import CandidateSummary, Sealed, Summary


def score_of(candidate: CandidateSummary) -> str:
    if candidate.score is not None:
        return f"{candidate.score:.1%}"
    if candidate.bound is not None:
        return f"<={candidate.bound:.1%}"
    return (
        "-" if candidate.staged_score is None else f"none (estimate {candidate.staged_score:.1%})"
    )


def fate_of(candidate: CandidateSummary) -> str:
    return candidate.status + (f" ({candidate.fate})" if candidate.reason else "")


def overview(summary: Summary, advice: str = "") -> str:
    children, trials, cost = summary.candidates[1:], summary.trials, summary.cost
    fates = ", ".join(f"{count} {fate}" for fate, count in Counter(map(fate_of, children)).items())
    tokens = f"{cost.input_tokens:,} tokens in, {cost.output_tokens:,} out"
    made = "made" if any(each.status is Status.PROPOSED for each in children) else "proposed"
    rows = [
        (
            "State",
            summary.state + (f": {one_line(summary.message, 400)}" if summary.message else ""),
        ),
        ("Sandbox", summary.sandbox or "-"),
        ("Candidates", f"{len(children)} {made}" + (f": {fates}" if fates else "")),
        ("Champion", _champion(summary)),
        (
            "Trials",
            f"{trials.run:,} run, {trials.reused:,} reused, {trials.skipped:,} skipped"
            + f", {trials.unscored:,} started but never scored" * bool(trials.unscored),
        ),
        ("Cost", f"{cost} ({cost.calls:,} calls, {tokens})"),
    ]
    if children and all(each.reason for each in children):
        rows.insert(
            3, ("", f"None reached the gate. The last: {one_line(children[-1].detail, 400)}")
        )
    if mishaps := summary.mishaps:
        rows.append(("Mishaps", f"seed on {mishaps.split}: {mishaps.seed}"))
        rows.append(("", f"champion on {mishaps.split}: {mishaps.champion}"))
    return table(
        rows
        + (_sealed(summary.sealed) if summary.sealed else [("Sealed", "no result yet")])
        + [("", advice)] * bool(advice)
    )


def status_of(workspace: Workspace) -> str:
    """With what to do about an inconclusive verdict, for which the trials are read."""
    summary = workspace.status()
    if not summary.sealed or summary.sealed.verdict != "inconclusive" or summary.champion == SEED:
        return overview(summary)
    from rsihub.evidence.advice import advice_on

    return overview(summary, advice_on(workspace).text)


def _champion(summary: Summary) -> str:
    best = next((each for each in summary.candidates if each.id == summary.champion), None)
    if best is None:
        return "none yet"
    if best.score is None:
        return best.id + (", by the method's own choice" if best.parents else ", the seed")
    if not best.parents:
        return f"{best.id}, the seed: gate {score_of(best)}"
    return f"{best.id}: gate {score_of(best)}, from the seed's {score_of(summary.candidates[0])}"


def _sealed(sealed: Sealed) -> list[tuple[str, str]]:
    low, high = map(points, sealed.interval)
    gain = f"{points(sealed.champion - sealed.seed)} points, 95% interval {low} to {high}"
    return [
        (
            "Sealed",
            f"{sealed.metric + ' ' if sealed.metric != 'mean' else ''}"
            f"seed {sealed.seed:.1%}, champion {sealed.champion:.1%} on {sealed.tasks} tasks "
            + f"x {sealed.repetitions} " * (sealed.repetitions > 1)
            + f"(opened {times(sealed.opened)})",
        ),
        *([("", sealed.on_unscored())] if sealed.on_unscored() else []),
        (
            "Verdict",
            f"{sealed.verdict}: {gain}"
            + ", which includes zero" * (sealed.verdict == "inconclusive"),
        ),
    ]
