"""Which columns of a table `rsihub init` takes for what."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from rsihub.base.attaching import MEDIA
from rsihub.base.errors import UsageError
from rsihub.base.text import suggestion
from rsihub.builtin.tables.attachments import Attachments
from rsihub.builtin.tables.chats import read_chat
from rsihub.builtin.tables.files import read_table
from rsihub.builtin.tables.rows import Table
from rsihub.builtin.tables.source import holds_chats
from rsihub.recipe.model import Columns

_USUAL = {
    "input": ("input", "question", "prompt", "query", "text", "problem", "task", "message"),
    "expected": ("expected", "answer", "label", "target", "output", "reference", "gold"),
}
_PLACEHOLDER = re.compile(r"\{\{([^{}]+)\}\}")
_LOOKED_AT = 20


class ColumnsUnclear(UsageError):
    """Says which choices are missing, for a caller that has no options to word it anew."""

    def __init__(self, path: Path, columns: Sequence[str], roles: Sequence[str]) -> None:
        self.columns, self.roles = ", ".join(columns[:30]), roles
        options = " and ".join(f"--{role} COL" for role in roles)
        super().__init__(f"{path} has the columns {self.columns}. Choose with {options}.")


@attrs.frozen(kw_only=True)
class Asked:
    """The options. A choice of columns is one name, or several between commas."""

    input: str | None = None
    expected: str | None = None
    files: str | None = None
    sheet: str | None = None


@attrs.frozen(kw_only=True)
class Chosen:
    input: Columns = "input"
    """Empty if the tasks are files alone."""
    expected: Columns = "expected"
    """Empty if there is no such column."""
    files: Columns = ()
    sheet: str | None = None
    is_chat: bool = False
    is_template: bool = False
    """The prompt has placeholders for some of the inputs."""
    system: str | None = None
    """The system message that every chat starts with."""


def listed(columns: Columns) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else columns


def choose(path: Path, asked: Asked, prompt: str, needs_expected: bool) -> tuple[Table, Chosen]:
    """Raises UsageError where a choice would be a guess."""
    given = {"input": asked.input, "expected": asked.expected, "files": asked.files}
    named = [name for each in given.values() if each for name in each.split(",")]
    slots = _PLACEHOLDER.findall(prompt)
    header = named or [each.strip() for each in slots] or list(_USUAL)
    table = read_table(path, header=header, sheet=asked.sheet)
    if len(table.rows) < 3:
        raise UsageError(
            f"{path} has {len(table.rows)} tasks. Train, gate and sealed each need one."
        )
    inputs, expected, files = (_named(path, table, *each) for each in given.items())
    filled = [column for column in table.columns if _plain(column) in map(_plain, slots)]
    if not files:
        unclaimed = [each for each in inputs or table.columns if each not in (*expected, *filled)]
        files = [each for each in unclaimed if _names_media(path, table.cells(each))]
        inputs = [each for each in inputs if each not in files]
    if not asked.input:
        chats = [each for each in table.columns if holds_chats(table.rows[0].get(each, ""))]
        inputs = filled or (chats if len(chats) == 1 else _usual(table, "input", files))
    is_chat = len(inputs) == 1 and holds_chats(table.rows[0].get(inputs[0], ""))
    expected = expected or _usual(table, "expected", files)

    lacks = {
        "input": not (inputs or files),
        "expected": needs_expected and not (expected or is_chat),
    }
    taken = {*inputs, *expected, *files, table.column("id"), table.column("split")}
    spare = [column for column in table.columns if column and column not in taken]
    missing = [role for role, is_lacking in lacks.items() if is_lacking]
    if len(missing) == len(spare) == 1:
        (inputs if lacks["input"] else expected).extend(spare)
    elif missing:
        raise ColumnsUnclear(path, table.columns, missing)
    _require_apart(path, inputs, expected, filled)
    return table, Chosen(
        input=tuple(inputs) if filled else _setting(inputs),
        expected=_setting(expected),
        files=_setting(files),
        sheet=asked.sheet,
        is_chat=is_chat,
        is_template=bool(filled),
        system=_shared_system(table.cells(inputs[0])) if is_chat else None,
    )


def _require_apart(path: Path, inputs: list[str], expected: list[str], filled: list[str]) -> None:
    for column in inputs:
        if column in expected:
            raise UsageError(
                f'{path}: "{column}" would be both input and answer. Give --input and --expected.'
            )
    for column in filled:
        if column not in inputs:
            raise UsageError(
                f'The prompt has a placeholder for "{column}", which is no input. Add it to '
                "--input, or take it out of the prompt."
            )


def _setting(columns: Sequence[str]) -> Columns:
    return columns[0] if len(columns) == 1 else tuple(columns)


def _plain(name: str) -> str:
    """As the seed agents match a placeholder to a field."""
    return "_".join(name.casefold().split())


def _named(path: Path, table: Table, role: str, option: str | None) -> list[str]:
    columns = []
    for name in [] if option is None else [option] if table.column(option) else option.split(","):
        if not (column := table.column(name)):
            hint = suggestion(name, table.columns[:30])
            raise UsageError(f'--{role}: {path} has no column "{name}". {hint}')
        columns.append(column)
    return list(dict.fromkeys(columns))


def _usual(table: Table, role: str, files: Sequence[str]) -> list[str]:
    usual = [c for each in _USUAL[role] if (c := table.column(each)) and c not in files]
    return usual[:1] if len(usual) == 1 or table.column(role) in usual else []


def _names_media(path: Path, cells: Sequence[str]) -> bool:
    """Whether one of the first cells is the path of a PDF or an image that exists."""
    attachments = Attachments(path)
    for cell in [each for each in cells if each.strip()][:_LOOKED_AT]:
        if cell.strip('"] \n').rpartition(".")[2].lower() in MEDIA:
            with suppress(ValueError):
                return bool(attachments.named_in(cell))
    return False


def _shared_system(cells: Sequence[str]) -> str | None:
    openings = set()
    for cell in cells:
        with suppress(ValueError):  # `check` says what is wrong with it.
            first = chat[0][0] if (chat := read_chat(cell)) else {}
            is_system = first.get("role") in ("system", "developer")
            openings.add(first["content"] if is_system and type(first["content"]) is str else None)
    return openings.pop() if len(openings) == 1 else None
