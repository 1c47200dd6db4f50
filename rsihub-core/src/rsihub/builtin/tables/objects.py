"""Rows from JSON and JSON Lines. Either is read under either name."""

import json
import re
from collections.abc import Iterator

from rsihub.builtin.scorers.structured import unique
from rsihub.builtin.tables.rows import Unreadable, fold

_VALUE = re.compile(r"[^\s\ufeff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SHAPE = 'a task must be an object, such as {"input": "...", "expected": "..."}.'


class _Decimal(float):
    """Remembers its spelling, so that an answer of 1.50 does not become 1.5."""

    def __init__(self, text: str) -> None:
        self.text = text


# NaN is how data frames write an empty cell.
_DECODER = json.JSONDecoder(
    parse_float=_Decimal, parse_constant=lambda _: None, object_pairs_hook=unique, strict=False
)


def read_objects(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    spellings: dict[str, str] = {}
    for place, item in _items(text):
        if not isinstance(item, dict):
            raise Unreadable(place, _SHAPE)
        row = {}
        for key, value in item.items():
            if not (name := fold(key)):
                continue
            column = spellings.setdefault(name, key.strip())
            if column in row:
                raise Unreadable(place, f'two keys are named "{column}". Rename one.')
            row[column] = _cell(place, value)
        if any(cell.strip() for cell in row.values()):
            yield place, row


def _cell(place: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, _Decimal):
        return value.text
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        raise Unreadable(place, "the JSON is nested too deeply. Flatten it.") from None
    if not text.isascii() and _SURROGATE.search(text):
        raise Unreadable(place, "a \\u escape is half of a character. Complete or remove it.")
    return text


def _items(text: str) -> Iterator[tuple[str, object]]:
    line, start, end = 1, 0, 0
    while found := _VALUE.search(text, end):
        is_first = end == 0
        line += text.count("\n", start, found.start())
        start = found.start()
        value, end = _parse(text, start, line)
        if is_first and not _VALUE.search(text, end) and (items := _listed(value)) is not None:
            yield from ((f"item {number}", item) for number, item in enumerate(items, start=1))
        else:
            yield f"line {line}", value


def _listed(document: object) -> list[object] | None:
    """The tasks of a whole document: a list, or an object's one list of objects."""
    if isinstance(document, dict):
        lists = [v for v in document.values() if isinstance(v, list) and v and type(v[0]) is dict]
        is_chat = len(lists) == 1 and {"role", "content"} <= lists[0][0].keys()
        return lists[0] if len(lists) == 1 and not is_chat else None
    return document if isinstance(document, list) else None


def _parse(text: str, start: int, line: int) -> tuple[object, int]:
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        begun = f", in the value that starts on line {line}" if error.lineno != line else ""
        remedy = "Correct it."
        if text[error.pos : error.pos + 1] in ("]", "}") and text[: error.pos].rstrip()[-1:] == ",":
            remedy = "Remove the comma before the closing bracket."
        elif text.startswith(("```", "//", "#"), error.pos):
            remedy = "Remove the comment or code fence."
        problem = f"not valid JSON at column {error.colno}{begun} ({error.msg}). {remedy}"
        raise Unreadable(f"line {error.lineno}", problem) from None
    except RecursionError:
        raise Unreadable(f"line {line}", "the JSON is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise Unreadable(f"line {line}", f"{error}. Correct it.") from None
