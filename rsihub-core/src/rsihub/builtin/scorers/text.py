"""Scorers that compare text."""

import asyncio
import re
import unicodedata
from collections import deque
from contextlib import suppress
from typing import ClassVar

import attrs
import regex

from rsihub import InfrastructureError, Score, ScoringContext, Task, split_reasoning
from rsihub.builtin.scorers.answers import ANY_OF, Comparing, accepted, answer_in, quote
from rsihub.builtin.scorers.phrases import has_phrase

# Signs, "%", "#" and brackets are left out: they change an answer's meaning.
_CLOSING = " \t\n.,;:!?\"'`*_\u2018\u2019\u201c\u201d\xab\xbb\xa1\xbf\u2026\u3002\uff01\uff0c\uff1f"
_OPENING_MARKS = re.compile(rf"(?:(?![.,]\d)[{re.escape(_CLOSING)}])*+")


def _normal(text: str, ignore_case: bool = False) -> str:
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\xa0", " ").strip())
    return text.casefold() if ignore_case else text


def _without_punctuation(text: str) -> str:
    opening = _OPENING_MARKS.match(text)
    return text[opening.end() if opening else 0 :].rstrip(_CLOSING) or text


def _case(ignore_case: bool) -> str:
    return "Letter case is ignored." if ignore_case else "Letter case counts."


def _one_of(task: Task) -> str:
    return " or ".join(map(quote, accepted(task)[:5]))


@attrs.frozen(kw_only=True)
class Exact(Comparing):
    """The answer is the expected text, apart from white space around it."""

    revision: ClassVar[int] = 2

    ignore_case: bool = False
    """Take "Paris" for "paris"."""
    ignore_punctuation: bool = False
    """Drop quotes, emphasis and sentence marks from both ends. Signs and decimal points stay."""

    def describe(self) -> str:
        marks = "are ignored" if self.ignore_punctuation else "count"
        return (
            "It gets 1 only if the whole output is the expected text, with nothing before or after "
            f"it. {_case(self.ignore_case)} Quotes and punctuation at its ends {marks}. {ANY_OF}"
        )

    async def score(self, task: Task, output: str, ctx: ScoringContext) -> Score:
        expected, answer = task.expected or "", answer_in(output, task, unwrap=True)
        wanted, given = set(map(self._key, [expected, *accepted(task)])), self._key(answer)
        if given and given in wanted:
            return Score(1.0, "Correct.")
        hint = ""
        if given.casefold() in map(str.casefold, wanted):
            hint = " Only the letter case differs."
        elif any(has_phrase(given.casefold(), each.casefold()) for each in wanted):
            hint = " The answer must be the expected text alone."
        return Score(0.0, f"Expected {_one_of(task)}, got {quote(answer.strip())}.{hint}")

    def _key(self, text: str) -> str:
        text = _normal(text, self.ignore_case)
        return _without_punctuation(text) if self.ignore_punctuation else text


@attrs.frozen(kw_only=True)
class Contains(Comparing):
    """The expected text is in the answer, and not as part of a longer word or number."""

    revision: ClassVar[int] = 2

    ignore_case: bool = False
    """Take "Paris" for "paris"."""

    def describe(self) -> str:
        return (
            "It gets 1 if the expected text is in the output, not negated and not as part of a "
            f"longer word or number. {_case(self.ignore_case)} {ANY_OF}"
        )

    async def score(self, task: Task, output: str, ctx: ScoringContext) -> Score:
        answer = answer_in(output, task)
        given = _normal(answer, self.ignore_case)
        if any(has_phrase(given, _normal(each, self.ignore_case)) for each in accepted(task)):
            return Score(1.0, "Correct.")
        return Score(0.0, f"Expected {_one_of(task)} in the answer, got {quote(answer.strip())}.")


@attrs.frozen(kw_only=True)
class Regex(Comparing):
    """The expected text is a regular expression, to be found in the answer."""

    revision: ClassVar[int] = 2
    expected_is_answer: ClassVar[bool] = False

    pattern: str | None = attrs.field(default=None)
    """Instead, find this, and compare its last match (its first group, if any) with `expected`."""
    ignore_case: bool = False
    """Take "Paris" for "paris"."""
    timeout_s: float = attrs.field(default=2, validator=attrs.validators.gt(0))
    """Time for one search. Past it the scorer has failed, and there is no score."""

    @pattern.validator
    def _compiles(self, _: object, pattern: str | None) -> None:
        if pattern is not None and (problem := self._problem(pattern)):
            raise ValueError(problem)

    def check(self, task: Task) -> str | None:
        problems = filter(None, map(self._problem, self._patterns(task)))
        return super().check(task) or next(problems, None)

    def describe(self) -> str:
        rule = "the output has a match for the expected regular expression"
        if self.pattern:
            rule = (
                f"the last match of the regular expression `{self.pattern}` in the output (its "
                "first group, if it has one) is the expected text"
            )
        return f"It gets 1 if {rule}. {_case(self.ignore_case)} {ANY_OF}"

    def right_answer(self, task: Task) -> str | None:
        """None where the expected text is a pattern, or lacks the words that `pattern` asks for."""
        for text in accepted(task, numbers=bool(self.pattern)):
            with suppress(TimeoutError):
                if self._search(self.pattern or text, text) == text:
                    return text
        return None

    def _patterns(self, task: Task) -> list[str]:
        return [self.pattern] if self.pattern else [*map(_normal, accepted(task, numbers=False))]

    async def score(self, task: Task, output: str, ctx: ScoringContext) -> Score:
        # A pattern that names the marks of reasoning is about them.
        about_marks = self.pattern and split_reasoning(self.pattern).reasoning
        answer = _normal(output if about_marks else answer_in(output, task))
        for pattern in self._patterns(task):
            if (score := await self._match(pattern, answer, task, ctx)).value:
                break
        return score

    async def _match(self, pattern: str, answer: str, task: Task, ctx: ScoringContext) -> Score:
        try:
            found = await asyncio.to_thread(self._search, pattern, answer)
        except (TimeoutError, MemoryError):
            raise InfrastructureError(
                f"The regex scorer gave up on {quote(pattern)} after {self.timeout_s:g} s. "
                "Simplify the pattern: a repeat inside a repeat is the usual cause."
            ) from None
        if found is None:
            return Score(0.0, f"Expected a match for {quote(pattern)}, got {quote(answer)}.")
        if self.pattern is None:
            return Score(1.0, "Correct.")
        return await Exact(ignore_case=self.ignore_case).score(task, found, ctx)

    def _search(self, pattern: str, answer: str) -> str | None:
        # Unlike `re`, it has a time limit and lets the event loop run meanwhile.
        compiled = regex.compile(pattern, regex.IGNORECASE if self.ignore_case else 0)
        matches = compiled.finditer(answer, concurrent=True, timeout=self.timeout_s)
        if self.pattern is None:
            return next((match[0] for match in matches), None)
        last = deque(matches, maxlen=1)
        return (last[0][min(compiled.groups, 1)] or "") if last else None

    @staticmethod
    def _problem(pattern: str) -> str | None:
        try:
            if regex.search(pattern, "", timeout=1):
                return f"{quote(pattern)} matches an empty answer. Make it require some text."
        except (regex.error, ValueError, RecursionError, OverflowError, TimeoutError) as error:
            return f"{quote(pattern)} is not a regular expression ({error}). Correct it."
        return None
