"""Answers with several expected fields, each scored on its own."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean

import attrs

from rsihub.base.reasoning import split_reasoning
from rsihub.base.records import Score, Task

EXPECTED_FIELDS = "expected_fields"
"""The key of `Task.metadata` that lists the fields of which `expected` is a JSON object."""

_OPENING = re.compile(r'\{\s*"')
_MAX_OPENINGS = 100


def by_field(task: Task) -> dict[str, Task]:
    """A task for each expected field. Empty if the expected answer is one value."""
    names = task.metadata.get(EXPECTED_FIELDS, ())
    values = json.loads(task.expected or "{}") if names else {}
    return {name: attrs.evolve(task, expected=values.get(name), metadata={}) for name in names}


def answered_fields(output: str, names: Mapping[str, object]) -> dict[str, str]:
    """The text of each field that the answer's JSON objects give one value, in any letter case."""
    answer, end = split_reasoning(output).answer, 0
    spelt = {name.casefold(): name for name in names}
    said: dict[str, set[str]] = {}
    for _ in range(_MAX_OPENINGS):
        if not (opening := _OPENING.search(answer, end)):
            break
        end = opening.end()
        with suppress(ValueError, RecursionError):
            members, end = _DECODER.raw_decode(answer, opening.start())
            for key, value in members.pairs:
                if (name := spelt.get(key.strip().casefold())) and value is not None:
                    text = (
                        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                    )
                    said.setdefault(name, set()).add(getattr(value, "text", text))
    return {name: texts.pop() for name, texts in said.items() if len(texts) == 1}


def combined(scores: Mapping[str, Score]) -> Score:
    faults = (f"{name}: {each.feedback}" for name, each in scores.items() if each.value < 1)
    values = {name: each.value for name, each in scores.items()}
    return Score(fmean(values.values()), "\n".join(faults), metrics=values)


class _Object(dict[str, object]):
    """Keeps a repeated key, so that an answer cannot offer two values."""

    def __init__(self, pairs: list[tuple[str, object]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


class _Decimal(float):
    """Keeps its spelling, so that 1.50 does not become 1.5."""

    def __init__(self, text: str) -> None:
        self.text = text


_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_float=_Decimal, strict=False)
