"""`rsihub.drive`: a model revises the recipe between steps."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress

import attrs

from rsihub import (
    BadReply,
    BudgetExhausted,
    Data,
    Steering,
    StepOutcome,
    UsageError,
    Workspace,
    describe_plugins,
)
from rsihub.observe import Entry, events
from rsihub.toolkit import Prompt, answer, extract_json

log = logging.getLogger("rsihub")

_PROMPT = Prompt("rsihub.builtin.steering", "driver.md")
_ATTEMPTS = 3
_MAX_NOTE = 1000


@attrs.frozen(kw_only=True)
class _Advice:
    operators: Data
    """The whole table."""
    note: str = ""
    finish: bool = False


def drive(
    recipe: str | os.PathLike[str],
    workspace: str | os.PathLike[str],
    *,
    model: str | None = None,
    listeners: Sequence[Callable[[Entry[events.Event]], None]] = (),
) -> Workspace:
    """Take steps until the model, the generations or the budget end them, then `finish`.

    `model` names a `[models]` table, by default that of the operators. It sees each step's outcome
    and nothing else, and its calls are in the budget. The same call resumes.
    """
    steering = Steering(recipe, workspace, listeners)
    name = model or steering.recipe.operator_model
    if name is None or name not in steering.recipe.models:
        raise UsageError(f"{recipe}: the driver needs a [models.{name or 'mutator'}] table.")
    if not steering.recipe.evaluator.runtime.instance.confined:
        raise UsageError(f"{recipe}: the driver needs the sandbox. Change evaluator.runtime.")
    outcome = steering.latest() or steering.step()
    while not outcome.done and not (advice := _advise(steering, outcome, name)).finish:
        outcome = steering.step(advice.operators, advice.note)
    return steering.finish()


def _advise(steering: Steering, outcome: StepOutcome, model: str) -> _Advice:
    refusals: list[str] = []
    with suppress(BudgetExhausted):
        # An interrupted transaction goes on as it began.
        for _ in range(_ATTEMPTS if outcome.candidate else 0):
            system = {"role": "system", "content": _PROMPT.text}
            user = {"role": "user", "content": _brief(steering, outcome, refusals)}
            try:
                return _understood(answer(steering.chat(model, [system, user])), steering)
            except (BadReply, UsageError) as error:
                refusals.append(str(error))
                log.warning("The driver's reply was refused: %r", str(error)[:300])
    return _Advice(operators=outcome.operators)


def _brief(steering: Steering, outcome: StepOutcome, refusals: Sequence[str]) -> str:
    installed = [
        f"{each.name} ({'/'.join(each.slots)}): {each.summary} "
        f"Settings: {' '.join(setting.name for setting in each.settings)}"
        for each in describe_plugins("operators")
        if not each.problem
    ]
    facts = {
        "installed_operators": installed,
        "models": list(steering.recipe.models),
        "outcome": outcome.in_brief(),
        "refused_replies": refusals,
    }
    return json.dumps(facts, indent=1)


def _understood(reply: str, steering: Steering) -> _Advice:
    """Raises BadReply, or UsageError for a revision that a step would refuse."""
    asked = extract_json(reply, keys=["operators"])
    if not isinstance(asked["operators"], dict):
        raise BadReply('"operators" must be an object.')
    return _Advice(
        operators=steering.revised(asked["operators"]),
        note=str(asked.get("note", ""))[:_MAX_NOTE],
        finish=asked.get("finish") is True,
    )
