"""The scorer for JSON answers."""

import json
from decimal import Decimal
from typing import Any, ClassVar, NoReturn

import attrs

from rsihub import Score, ScoringContext, Task
from rsihub.builtin.scorers.answers import Comparing, answer_in, quote

_MAX_DEPTH = 100


def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def _not_json(word: str) -> NoReturn:
    raise ValueError(f"{word} is not a JSON value")


def parse(text: str) -> object:
    """Strict JSON, with every number as a Decimal. Raises ValueError and nothing else."""
    too_deep = ValueError(f"it is nested more than {_MAX_DEPTH} levels deep")
    try:
        value = json.loads(
            text,
            parse_int=Decimal,
            parse_float=Decimal,
            parse_constant=_not_json,
            object_pairs_hook=unique,
        )
    except RecursionError:
        raise too_deep from None
    except ArithmeticError:
        raise ValueError("a number is too large") from None
    level = [value]
    for _ in range(_MAX_DEPTH + 1):
        nested = [
            v.values() if isinstance(v, dict) else v for v in level if type(v) in (dict, list)
        ]
        if not nested:
            return value
        level = [member for members in nested for member in members]
    raise too_deep


def _answer(output: str) -> object:
    """The whole output, or its only fenced block."""
    try:
        return parse(output.strip())
    except ValueError:
        parts = output.split("```")
        if len(parts) != 3:
            raise
    block = parts[1]
    return parse(block[4:] if block[:4].lower() == "json" else block)


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return f"a list of {len(value)}"
    if isinstance(value, str):
        return quote(value, 80)
    return str(value)[:80] if isinstance(value, Decimal) else json.dumps(value)


@attrs.frozen(kw_only=True)
class Json(Comparing):
    """The answer, or its one fenced block, is the expected JSON value, in any order of keys."""

    revision: ClassVar[int] = 2

    extra_keys: bool = False
    """Allow keys that the expected objects do not have."""

    def describe(self) -> str:
        extra = "are allowed" if self.extra_keys else "make it wrong"
        return (
            "It gets 1 only if the whole output, or its one fenced block, is JSON that equals the "
            f"expected value. The order of keys is free, that of lists is not. Extra keys {extra}."
        )

    def check(self, task: Task) -> str | None:
        try:
            parse((task.expected or "").strip())
        except ValueError as error:
            return super().check(task) or (
                f"the expected answer is not JSON ({error}). Correct it, or use another scorer."
            )
        return None

    def right_answer(self, task: Task) -> str | None:
        """Here a list is one answer."""
        return task.expected

    async def score(self, task: Task, output: str, ctx: ScoringContext) -> Score:
        output = answer_in(output, task, unwrap=True)
        try:
            given = _answer(output)
        except ValueError as error:
            return Score(0.0, f"The answer must be JSON alone ({error}): {quote(output.strip())}.")
        difference = self._difference(parse((task.expected or "").strip()), given, "$")
        return Score(0.0, difference) if difference else Score(1.0, "Correct.")

    def _difference(self, wanted: object, given: object, path: str) -> str | None:
        if isinstance(wanted, dict) and isinstance(given, dict):
            if missing := [key for key in wanted if key not in given]:
                return f"At {path}, the key {quote(missing[0], 80)} is missing."
            if not self.extra_keys and (extra := [key for key in given if key not in wanted]):
                return f"At {path}, the key {quote(extra[0], 80)} is not expected."
            pairs = ((wanted[key], given[key], f"{path}.{key}") for key in wanted)
        elif isinstance(wanted, list) and isinstance(given, list) and len(wanted) == len(given):
            pairs = ((item, given[i], f"{path}[{i}]") for i, item in enumerate(wanted))
        elif type(wanted) is type(given) and wanted == given:
            return None
        else:
            return f"At {path}, expected {_describe(wanted)}, got {_describe(given)}."
        return next(filter(None, (self._difference(*pair) for pair in pairs)), None)
