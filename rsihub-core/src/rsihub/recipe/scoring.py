"""The interface of `rsihub.scorers` plugins."""

import asyncio
import inspect
import json
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any, Protocol

import attrs

from rsihub.base.records import Completed, Data, Score, Task
from rsihub.base.settings import Program
from rsihub.base.strict import declared
from rsihub.recipe.fields import answered_fields, by_field, combined
from rsihub.recipe.model import Access
from rsihub.slots.traits import CallsAModel
from rsihub.slots.views import Reply


class ScoringContext(Protocol):
    async def chat(
        self, messages: Sequence[Data], *, model: str | None = None, **parameters: object
    ) -> Reply:
        """One metered chat completion, by default with the operators' model."""

    async def run(
        self, program: Program, *, stdin: str, timeout_s: float, access: Access
    ) -> Completed:
        """Run a program in the sandbox, in the recipe's folder, which it can read.

        Raises FatalError if the program's files have changed since the run began.
        """


class Scorer(Protocol):
    """A frozen attrs class whose fields are its recipe settings, or just a function.

    `score` may be a plain `def`, which runs in a thread, with a `ctx` that needs no `await`. It may
    leave `ctx` out, and return a number, or a number and feedback. `check` is optional.

    The files of its `Program` settings are part of the conditions, and are hidden from agents
    and operators. So is the model of a scorer that has a `model` setting part of the conditions.

    `ScorerTraits` has what it may declare. `output` is all that the agent printed:
    `rsihub.split_reasoning` gives the answer.

    It may have two more methods. `describe(self) -> str` gives its rule, with its settings, in a
    sentence or two for the models that edit the agent: without it they are told only its name.
    `right_answer(self, task) -> str | None` gives an output that would score 1, to use as a worked
    example and in `rsihub tasks check`: without it that is `task.expected`.
    """

    def check(self, task: Task) -> str | None:
        """Before anything is spent: why this task cannot be scored, with the remedy, or None."""

    async def score(self, task: Task, output: str, ctx: ScoringContext) -> Score:
        """A wrong or unreadable answer scores 0. Raises InfrastructureError if it cannot tell."""


@attrs.frozen(kw_only=True)
class ScorerTraits:
    """Class variables that a scorer may set."""

    needs_expected: bool = True
    """False makes the column of expected answers optional."""
    expected_is_answer: bool = True
    """False if the expected value is no answer that should pass, as a pattern is not."""
    by_field: bool = False
    """True to be called for each of several expected fields, with that field of the answer."""
    revision: int = 1
    """Raise it when the same answer could score otherwise."""


class Grader:
    """A scorer of any of the allowed shapes, behind one. Raises ValueError for another."""

    def __init__(self, scorer: object) -> None:
        self.traits = declared(scorer, ScorerTraits)
        self.module = type(scorer).__module__
        self.calls_a_model = isinstance(scorer, CallsAModel)
        self._check: Callable[[Task], str | None] = getattr(scorer, "check", lambda _: None)
        self.describe: Callable[[], str] = getattr(scorer, "describe", lambda: "")
        self._right_answer: Callable[[Task], str | None] = getattr(
            scorer, "right_answer", lambda task: task.expected
        )
        self._score: Any = scorer if inspect.isroutine(scorer) else getattr(scorer, "score", None)
        self._takes_ctx = _wants_context(self._score)
        if not (self._takes_ctx or takes(self._score, 2)):
            raise ValueError("a scorer needs `score(self, task, output)`, with or without `ctx`")
        if inspect.isgeneratorfunction(self._score) or inspect.isasyncgenfunction(self._score):
            raise ValueError("a scorer must return its score, and not yield it")
        if not (takes(self._check, 1) and takes(self._right_answer, 1) and takes(self.describe, 0)):
            raise ValueError(
                "a scorer's `check` and `right_answer` take a task, `describe` nothing"
            )

    def check(self, task: Task) -> str | None:
        try:
            if not (fields := self._fields(task)):
                return self._check(task)
            problems = ((name, self._check(each)) for name, each in fields.items())
            return next((f'in "{name}", {problem}' for name, problem in problems if problem), None)
        except Exception as error:
            return f"the scorer's check failed with {error!r}. Mend it, or the task."

    def right_answer(self, task: Task) -> str | None:
        if not (fields := self._fields(task)):
            return self._right_answer(task)
        answers = {name: self._right_answer(each) for name, each in fields.items()}
        return None if None in answers.values() else json.dumps(answers, ensure_ascii=False)

    async def score(self, task: Task, output: str, ctx: ScoringContext) -> Any:
        """A `Score`, unless the scorer returned something that is none."""
        if not (fields := self._fields(task)):
            return await self._score_whole(task, output, ctx)
        said = answered_fields(output, fields)
        missing = Score(0.0, "The answer must be a JSON object with one value for this key.")
        scores = {
            name: await self._score_whole(each, said[name], ctx) if name in said else missing
            for name, each in fields.items()
        }
        for each in scores.values():
            if not (isinstance(each, Score) and 0 <= each.value <= 1):
                return each  # The scorer has failed, which a mean would hide.
        return combined(scores)

    def _fields(self, task: Task) -> dict[str, Task]:
        return by_field(task) if self.traits.by_field else {}

    async def _score_whole(self, task: Task, output: str, ctx: ScoringContext) -> Any:
        if inspect.iscoroutinefunction(self._score):
            given = self._score(task, output, *[ctx][: self._takes_ctx])
        else:
            lent = [_Blocking(ctx, asyncio.get_running_loop())][: self._takes_ctx]
            given = await asyncio.to_thread(self._score, task, output, *lent)
        given = await given if inspect.isawaitable(given) else given
        value, feedback = given if isinstance(given, tuple) and len(given) == 2 else (given, "")
        return Score(float(value), feedback) if isinstance(value, Real) else given


class _Blocking:
    """A `ScoringContext` for another thread."""

    def __init__(self, ctx: ScoringContext, loop: asyncio.AbstractEventLoop) -> None:
        def wait(method: Callable[..., Any], *arguments: object, **keywords: object) -> object:
            return asyncio.run_coroutine_threadsafe(method(*arguments, **keywords), loop).result()

        self.chat, self.run = partial(wait, ctx.chat), partial(wait, ctx.run)


def _wants_context(score: Any) -> bool:
    """A third parameter with a default is the scorer's own, unless it is named for this."""
    return takes(score, 3) and all(
        third.default is third.empty or third.name in ("ctx", "context")
        for third in [*inspect.signature(score).parameters.values()][2:3]
    )


def takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except (TypeError, ValueError):
        return False
    return True
