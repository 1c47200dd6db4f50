"""What the scorers share: the answer in an output, and the answers that a task accepts."""

import ast
import json
import re
import warnings
from typing import ClassVar

from rsihub import Task, split_reasoning

_WRAPPED = re.compile(r"<(answer|response)>(.*)</\1>", re.S)
_STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
ANY_OF = "If a list is expected, any one of its items is right."
_MAX_LIST = 100_000


class Comparing:
    """A scorer that holds the answer, or each field of it, against the expected one."""

    by_field: ClassVar[bool] = True

    def check(self, task: Task) -> str | None:
        if (task.expected or "").strip():
            return None
        return "the expected answer is empty. Fill it, or remove the row."

    def right_answer(self, task: Task) -> str | None:
        return accepted(task)[0]


def quote(text: str, limit: int = 300) -> str:
    """On one line and in quotes, with the middle cut out of a long text."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [{len(text) - limit:,} characters cut] {text[-limit // 2 :]}"
    return json.dumps(text, ensure_ascii=False).encode(errors="replace").decode()


def answer_in(output: str, task: Task, *, unwrap: bool = False) -> str:
    """The output without its reasoning, unless the expected text has such marks itself.

    `unwrap` also drops the tags that some chat templates put around what follows reasoning.
    """
    answer, reasoning = split_reasoning(output)
    if answer == output or split_reasoning(task.expected or "").reasoning:
        return output
    wrapped = unwrap and reasoning and _WRAPPED.fullmatch(answer)
    return wrapped[2] if wrapped and f"<{wrapped[1]}>" not in (task.expected or "") else answer


def accepted(task: Task, *, numbers: bool = True) -> list[str]:
    """The items of an expected list, or else the expected text alone.

    Without `numbers`, only a list of quoted texts is one: `[12]` is also a regular expression.
    """
    expected = task.expected or ""
    items = [item for item in _items(expected.strip(), numbers) if item is not None]
    if not all(isinstance(item, (str, int, float) if numbers else str) for item in items):
        return [expected]
    texts = [item if isinstance(item, str) else json.dumps(item) for item in items]
    return [text for text in texts if text.strip()] or [expected]


def _items(text: str, numbers: bool) -> list[object]:
    """A list as JSON has it, as a data frame saves it, or as a spreadsheet curls its quotes."""
    if text[:1] + text[-1:] != "[]" or len(text) > _MAX_LIST:
        return []
    spelt = str if numbers else float  # 1.50 stays 1.50
    for each in (text, text.translate(_STRAIGHT_QUOTES)):
        try:
            return list(json.loads(each, parse_float=spelt))
        except (ValueError, RecursionError):
            pass
        # NumPy leaves out the commas, and Python would join such neighbours.
        each = re.sub(r"""('[^'"]*'|"[^'"]*")\s+(?=['"])""", r"\1, ", each)
        try:
            with warnings.catch_warnings(action="ignore"):
                return list(ast.literal_eval(each))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            pass
    return []
