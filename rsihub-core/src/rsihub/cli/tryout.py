"""What `rsihub check --try` prints."""

from collections.abc import Iterator

from rsihub.base.records import Task
from rsihub.base.text import counted, table
from rsihub.cli.output import one_line
from rsihub.evidence.workspace.details import TaskResult
from rsihub.jobs.tryout import CALLS_OF_AN_EDIT, EDIT, Forecast, Tryout
from rsihub.recipe.model import Recipe
from rsihub.search.preflight import Plan
from rsihub.toolkit.text import clip

_REQUEST_CHARACTERS = 2000


def describe(tried: Tryout, plan: Plan) -> str:
    turns = (f"[{who}]\n{clip(text, _REQUEST_CHARACTERS)}" for who, text in tried.request)
    request = f"The request for train task {tried.samples[0].task}:\n" + "\n".join(turns)
    callers = [
        (each.who, each.model, "not tried" if each.calls is None else counted(each.calls, "call"))
        for each in tried.callers
    ]
    trials = counted(len(tried.samples), "trial")
    rows = [("Tried", f"{trials} of {tried.seconds:.1f} s, for {tried.cost}")]
    if tried.forecast:
        rows += _forecast(tried.forecast, plan.recipe)
    return "\n\n".join(
        [
            request if tried.request else "The agent called no model.",
            *(table(list(_sample(each, plan.train_tasks[each.task]))) for each in tried.samples),
            *([table([("Caller", "Model", ""), *callers])] if callers else []),
            table(rows),
        ]
    )


def _sample(sample: TaskResult, task: Task) -> Iterator[tuple[str, str]]:
    yield f"Task {sample.task}", one_line(task.input, 200)
    yield "  Answer", one_line(sample.output, 200)
    if task.expected is not None:
        yield "  Expected", one_line(task.expected, 200)
    yield "  Score", f"{sample.score:g}  {one_line(sample.feedback, 1200)}".strip()


def _forecast(ahead: Forecast, recipe: Recipe) -> Iterator[tuple[str, str]]:
    def span(ends: tuple[float, float], form: str) -> str:
        return " to ".join(dict.fromkeys(map(form.format, ends)))

    trials, sealed = span(ahead.trials, "{:,}"), span(ahead.sealed_trials, "{:,}")
    yield "Whole run", f"{trials} trials ({sealed} sealed), less what reuse and early stops save"
    if ahead.trials_usd and ahead.edits_usd:
        low, high = map(sum, zip(ahead.trials_usd, ahead.edits_usd, strict=True))
        money, calls = "${:,.2f}", f"1 to {CALLS_OF_AN_EDIT} calls"
        yield "Dollars", f"about {span((low, high), money)}"
        yield "", f"{span(ahead.trials_usd, money)} for trials like these; longer prompts cost more"
        if ahead.edits_usd[1]:
            tokens = f"{EDIT.input:,} tokens in and {EDIT.output:,} out"
            edits = f"{span(ahead.edits_usd, money)} for {counted(ahead.edits, 'edit')}"
            yield "", f"{edits}, if each takes {calls} of {tokens}"
        if cap := recipe.budget.usd:
            yield "", f"[budget] ends the run at {money.format(cap)}"
    else:
        yield "Dollars", "unknown. Add `price = { input = ..., output = ... }` to each model."
    at_once = recipe.evaluator.concurrency
    yield "Minutes", f"about {span(ahead.minutes, '{:,.1f}')}, {at_once} at once, plus the edits"
