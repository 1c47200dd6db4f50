"""What the core expects of any operator or runtime, checked by running it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import rsihub
from rsihub.archive.events import Stepped, Tried
from rsihub.archive.ledger import Entry
from rsihub.base.records import Outcome, Reason
from rsihub.slots.views import StoredRollout
from rsihub.testing.experiment import Experiment, prompts

_FAULTS = (
    Reason.MALFORMED,
    Reason.OPERATOR_ERROR,
    Reason.OPERATOR_TIMEOUT,
    Reason.SURFACE,
    Reason.INFRASTRUCTURE,
)
_AGENT = """\
read -r task
[ -e left-behind ] && exit 9
: > left-behind
[ "$task" = g2 ] && exit 3
if grep -qw -- "$task" prompt.md; then echo yes; else echo no; fi
"""


def check_operators(experiment: Experiment, generations: int = 3) -> rsihub.Workspace:
    """Run the experiment three times, and return the first run. Raises AssertionError unless:

    - each of its operators is called, never fails, and returns its slot's type;
    - a second run with the same seed gives the same results;
    - so does a run that is interrupted in generation 2 and resumed in new processes.

    Script a model with a function of the request: a list of replies would be used up.
    """
    __tracebackhide__ = True
    if generations < 2:
        raise ValueError("The check of a resume needs two generations or more.")
    run = experiment.run(generations)
    steps = [entry.event for entry in run.ledger.entries(Stepped)]
    for step in steps:
        if step.failure and step.failure.reason in _FAULTS:
            raise AssertionError(f"{step.candidate}: {step.failure.reason}: {step.failure.detail}")
    answered = {step.binding for step in steps if step.result}
    for binding in rsihub.check(experiment.recipe).recipe.bindings:
        if binding.key not in answered:
            raise AssertionError(f"{binding.name} never gave a result, so it was not checked.")

    with rsihub.run(experiment.recipe, experiment.folder / "again") as again:
        _require_same(run, again, "with the same seed. Take all chance from ctx.random")
    with suppress(_Interrupted):
        rsihub.run(experiment.recipe, experiment.folder / "resumed", listeners=[_interrupt])
        raise AssertionError("The run ended before generation 2, so no resume was checked.")
    with rsihub.run(experiment.recipe, experiment.folder / "resumed") as resumed:
        _require_same(run, resumed, "after a resume. Keep all memory in ctx.state")
    return run


def check_runtime(folder: Path, runtime: str | dict[str, Any]) -> None:
    """Of a runtime that runs a shell agent on a table's tasks, given as in a recipe.

    Raises AssertionError unless each trial gets its task and a fresh copy of its candidate's
    files, a crash and a time-out are outcomes, and `check_operators` holds on it.
    """
    __tracebackhide__ = True
    made = Experiment(
        folder / "answers",
        files={"agent.sh": _AGENT},
        sizes=(1, 3, 1),
        evaluator={"runtime": runtime, "early_stop": False},
        operators={"mutate": prompts("g1", "g1 g3")},
    )
    with check_operators(made, generations=2) as run:
        for trial in run.trials:
            _require(trial, Outcome.CRASHED if trial.task == "g2" else Outcome.FINISHED)
        if (scores := [each.score for each in run.candidates]) != [0, 1 / 3, 2 / 3]:
            raise AssertionError(f"The candidates scored {scores}, not 0, 1/3 and 2/3.")
    slow = Experiment(
        folder / "time-out",
        files={"agent.sh": 'read -r task; [ "$task" = t1 ] || [ "$task" = s1 ] || sleep 30'},
        sizes=(1, 1, 2),
        evaluator={"runtime": runtime, "timeout_s": 0.2},
        operators={"mutate": prompts("g1")},
    )
    with slow.run(generations=0) as run:
        for trial in run.trials:
            _require(trial, Outcome.FINISHED if trial.task in ("t1", "s1") else Outcome.TIMEOUT)


def _require(trial: Tried, outcome: Outcome) -> None:
    if trial.outcome is not outcome:
        raise AssertionError(f"The outcome of {trial.task} was {trial.outcome}, not {outcome}.")


class _Interrupted(Exception):
    pass


def _interrupt(entry: Entry[Any]) -> None:
    if isinstance(entry.event, Stepped) and entry.event.candidate == "c2":
        raise _Interrupted


def _require_same(first: rsihub.Workspace, second: rsihub.Workspace, when: str) -> None:
    __tracebackhide__ = True
    before, after = _results(first), _results(second)
    for call in before | after:
        if (one := before.get(call)) != (other := after.get(call)):
            raise AssertionError(f"{call} gave another result {when}.\n{one}\n{other}")


def _results(run: rsihub.Workspace) -> dict[str, object]:
    results: dict[str, object] = {}
    for step in (entry.event for entry in run.ledger.entries(Stepped)):
        result: object = step.failure and step.failure.reason
        if step.result and step.hook == "rollout":  # A trial's id is the workspace's own.
            trials = map(run.ledger.trial, run.ledger.get(step.result, StoredRollout).trials)
            result = [(trial.task, trial.score) for trial in trials]
        elif step.result:
            result = {**run.ledger.get(step.result, dict[str, Any]), "trials": None}
        results[f"{step.operator} (call {step.index + 1} of {step.candidate})"] = result, step.tree
    return results
