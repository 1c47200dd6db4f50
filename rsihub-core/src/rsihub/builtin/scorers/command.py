"""The scorer that runs the user's own program."""

import json
from decimal import Decimal
from typing import ClassVar

import attrs

from rsihub import Access, Completed, InfrastructureError, Program, Score, ScoringContext, Task
from rsihub.builtin.scorers.answers import answer_in
from rsihub.builtin.scorers.structured import parse

_CONTRACT = 'It must print only a number from 0 to 1, or {"score": NUMBER, "feedback": "TEXT"}.'


@attrs.frozen(kw_only=True)
class Command(Access):
    """A program reads `{"input", "expected", "output"}` as JSON and prints the score."""

    revision: ClassVar[int] = 2
    needs_expected: ClassVar[bool] = False

    command: Program
    """Run in the sandbox, in the recipe's folder."""
    timeout_s: float = attrs.field(default=60, validator=attrs.validators.gt(0))
    """Time for one answer. Past it the scorer has failed, and there is no score."""

    def describe(self) -> str:
        """The program stays hidden, as it may hold the answers."""
        return "A hidden program scores the output. Its feedback on the trials shows what it wants."

    def check(self, task: Task) -> str | None:
        return None

    async def score(self, task: Task, output: str, ctx: ScoringContext) -> Score:
        given = {"input": task.input, "expected": task.expected, "output": answer_in(output, task)}
        stdin = json.dumps(given | {"raw_output": output})
        done = await ctx.run(
            self.command, stdin=stdin + "\n", timeout_s=self.timeout_s, access=self
        )
        if done.timed_out:
            raise _failure(f"ran past its `timeout_s` of {self.timeout_s:g}.", done)
        if done.exit_code is None:
            raise _failure(f"printed too much. {_CONTRACT}", done)
        if done.exit_code != 0:
            remedy = "For a wrong answer it must print 0 and exit with 0."
            raise _failure(f"exited with status {done.exit_code}. {remedy}", done)
        try:
            return _read_score(done.stdout)
        except ValueError:
            raise _failure(f"gave no score. {_CONTRACT}", done) from None


def _read_score(stdout: str) -> Score:
    text = stdout.strip()
    result = parse("0" + text if text.startswith(".") else text)  # bc prints .5
    value, feedback = result, None
    if isinstance(result, dict):
        value, feedback = result.get("score"), result.get("feedback")
    if not isinstance(value, Decimal) or not 0 <= value <= 1:
        raise ValueError(value)
    if not isinstance(feedback, str):
        feedback = "" if feedback is None else json.dumps(feedback, default=float)
    return Score(abs(float(value)), feedback.encode(errors="replace").decode())


def _failure(problem: str, done: Completed) -> InfrastructureError:
    message = (
        f"The scorer's command {problem}\nIts output: {done.stdout.strip()[-1000:] or '(none)'}"
    )
    if done.stderr.strip():
        message += f"\nIts errors: {done.stderr.strip()[-2000:]}"
    return InfrastructureError(message)
