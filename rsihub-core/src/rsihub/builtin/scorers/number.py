"""The scorer for numeric answers."""

import math
from fractions import Fraction
from typing import ClassVar

import attrs
from attrs.validators import ge, lt

from rsihub import Score, ScoringContext, Task
from rsihub.builtin.scorers.answers import ANY_OF, Comparing, accepted, answer_in, quote
from rsihub.builtin.scorers.numerals import Numeral, numerals


def _expected(task: Task) -> list[Numeral]:
    """Empty unless each accepted answer is one number."""
    found = [numerals(text, last=2) for text in accepted(task)]
    readable = all(len(each) == 1 and each[0].value is not None for each in found)
    return [each[0] for each in found] if readable else []


@attrs.frozen(kw_only=True)
class Number(Comparing):
    """The last number in the answer equals the expected number."""

    revision: ClassVar[int] = 2

    tolerance: float = attrs.field(default=0.0, validator=[ge(0.0), lt(math.inf)])
    """The largest difference that still counts as equal."""
    relative_tolerance: float = attrs.field(default=0.0, validator=[ge(0.0), lt(math.inf)])
    """The same, as a fraction of the expected number. The larger allowance holds."""

    def describe(self) -> str:
        allowed = [f"{self.tolerance:g}"] if self.tolerance else []
        allowed += [f"{100 * self.relative_tolerance:g}%"] if self.relative_tolerance else []
        within = f", within {' or '.join(allowed)}" if allowed else ""
        return (
            "It gets 1 if the last number in the output, or the one in \\boxed{}, equals the "
            f"expected number{within}. {ANY_OF}"
        )

    def check(self, task: Task) -> str | None:
        if _expected(task):
            return None
        return super().check(task) or (
            f"the expected answer {quote(task.expected or '', 80)} is not one number. "
            "Write it like 1234.5, with a point for decimals, or choose another scorer."
        )

    async def score(self, task: Task, output: str, ctx: ScoringContext) -> Score:
        answer = answer_in(output, task)
        opening = f"Expected {quote(task.expected or '')}"
        if not (found := numerals(answer, last=1)):
            return Score(0.0, f"{opening}, but there is no number in {quote(answer.strip())}.")
        given, last = found[0], quote(found[0].text, 80)
        if given.value is None:
            return Score(0.0, f"{opening}, but the last number, {last}, is not written like 12.5.")
        if any(self._equal(given, wanted) for wanted in _expected(task)):
            return Score(1.0, "Correct.")
        return Score(0.0, f"{opening}, but the last number in the answer is {last}.")

    def _equal(self, given: Numeral, wanted: Numeral) -> bool:
        """Where only one side has a percent sign, 50% is both 50 and 0.5."""
        assert given.value is not None and wanted.value is not None  # noqa: PT018
        relative = Fraction(str(self.relative_tolerance)) * abs(wanted.value)
        allowance = max(Fraction(str(self.tolerance)), relative)
        converted = given.value * Fraction(100) ** (wanted.percent - given.percent)
        return min(abs(given.value - wanted.value), abs(converted - wanted.value)) <= allowance
