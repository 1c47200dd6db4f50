"""Telling when the expected answers are classes, and which class an answer names."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import TypeAlias

from rsihub.base.reasoning import split_reasoning
from rsihub.base.records import Task
from rsihub.recipe.fields import answered_fields

Labels: TypeAlias = tuple[tuple[str, str], ...]
"""Each expected field with its class. A plain answer is one field with no name."""

OTHER = "(other)"
_MAX_CLASSES = 1000
_MAX_LABEL = 100
_TASKS_A_CLASS = 2


def labels_of(text: str) -> Labels:
    if text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            if fields := json.loads(text).items():
                return tuple(sorted((name, _folded(value)) for name, value in fields))
    return (("", _folded(text)),)


def classes_of(tasks: Sequence[Task]) -> Counter[tuple[str, str]]:
    """How many tasks each class has. Empty unless there are a few short answers that recur."""
    expected = Counter(task.expected for task in tasks)
    classes: Counter[tuple[str, str]] = Counter()
    for text, count in expected.items():
        for label in labels_of(text) if text else ():
            classes[label] += count
        if not text or len(classes) > _MAX_CLASSES:
            return Counter()
    most = max(Counter(field for field, _ in classes).values(), default=0)
    is_short = all(len(label) <= _MAX_LABEL for _, label in classes)
    return classes if is_short and 2 <= most <= len(tasks) / _TASKS_A_CLASS else Counter()


def named_by(output: str, truth: Labels, classes: Collection[tuple[str, str]]) -> Labels:
    """For an answer that did not pass. What the scorer refused whole is never the right class."""
    if truth[0][0]:
        said = answered_fields(output, dict(truth))
    else:
        said = {"": split_reasoning(output).answer[:10_000]}
    named = tuple(
        (field, _class(field, _folded(said.get(field, "")), classes)) for field, _ in truth
    )
    return wrong(truth) if named == truth else named


def wrong(truth: Labels) -> Labels:
    return tuple((field, OTHER) for field, _ in truth)


def _class(field: str, said: str, classes: Collection[tuple[str, str]]) -> str:
    if (field, said) in classes:
        return said
    found = [
        label
        for own, label in classes
        if own == field
        and label in said
        and re.search(rf"(?<![\w-]){re.escape(label)}(?![\w-])", said)
    ]
    return found[0] if len(found) == 1 else OTHER


def _folded(value: object) -> str:
    return " ".join((value if isinstance(value, str) else json.dumps(value)).casefold().split())
