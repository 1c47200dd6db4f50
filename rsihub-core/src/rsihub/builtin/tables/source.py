"""The built-in task source: one task for each row of a table."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rsihub import Split, Task, UsageError
from rsihub.builtin.tables.attachments import Attachments
from rsihub.builtin.tables.chats import read_chat
from rsihub.builtin.tables.files import SUFFIXES, read_table
from rsihub.builtin.tables.rows import Table, Unusable
from rsihub.tasks import EXPECTED_FIELDS, Grader, Tasks, refuse, suggestion

_SPLITS = {split.value: split for split in Split}


class TableSource:
    suffixes = SUFFIXES

    def accepts(self, path: Path) -> bool:
        return path.suffix.lower() in SUFFIXES and path.is_file()

    def read(self, table: Tasks) -> list[Task]:
        return [task for _, task in self.read_with_places(table)]

    def read_with_places(self, table: Tasks) -> list[tuple[str, Task]]:
        """Each task after its place in the file, such as `line 7`."""
        sheet = sheet_of(table)
        if not sheet.rows:
            return []
        rows = _Rows(table, sheet)
        placed, problems = [], []
        for number, (place, row) in enumerate(zip(sheet.places, sheet.rows, strict=True), start=1):
            try:
                placed.append((place, rows.task(number, row)))
            except ValueError as error:
                problems.append((place, str(error)))
        refuse(table.path, problems)
        return placed


def sheet_of(table: Tasks) -> Table:
    inputs = () if table.files and table.input == "input" else table.columns("input")
    header = [*inputs, *table.columns("files"), *table.columns("expected") * _needs_expected(table)]
    return read_table(table.path, header=header, sheet=table.sheet)


def _needs_expected(table: Tasks) -> bool:
    return Grader(table.scorer.instance).traits.needs_expected


class _Rows:
    """Which columns make a task. One that the recipe names must be there."""

    def __init__(self, table: Tasks, sheet: Table) -> None:
        self._table, self._sheet = table, sheet
        self._attachments = Attachments(table.path)
        self._files = self._required("files")
        if table.input != "input" or sheet.column("input") not in (None, *self._files.values()):
            self._inputs = self._required("input")
        elif chat := sheet.column("messages"):
            self._inputs = {"messages": chat}
        else:
            self._inputs = {} if self._files else self._required("input")
        first = (sheet.rows[0].get(column, "") for column in self._inputs.values())
        is_optional = not _needs_expected(table) or any(map(holds_chats, first))
        if table.expected == "expected" and is_optional and not sheet.column("expected"):
            self._expected = {}
        else:
            self._expected = self._required("expected")
        self._id = sheet.column("id") or ""
        self._split = (sheet.column("split") or "") if table.split is None else ""

    def _required(self, setting: Any) -> dict[str, str]:
        """The file's spelling of each column, by the recipe's."""
        found = {}
        for name in self._table.columns(setting):
            if (column := self._sheet.column(name)) is None:
                known = [column[:40] for column in self._sheet.columns[:30]]
                raise UsageError(
                    f'{self._table.path} has no column "{name}". {suggestion(name, known)} '
                    f'Name the column in [tasks] with {setting} = "...".'
                )
            found[name] = column
        return found

    def task(self, number: int, row: Mapping[str, str]) -> Task:
        """Raises ValueError, with the remedy."""
        cells = (_cell(row, column) for column in self._files.values())
        files = tuple(dict.fromkeys(f for cell in cells for f in self._attachments.named_in(cell)))
        inputs = {name: _cell(row, column) for name, column in self._inputs.items()}
        if not files and not any(map(str.strip, inputs.values())):
            raise ValueError(f"{_are([*inputs, *self._files])} empty. Fill it, or remove the row.")
        if (split := _cell(row, self._split)).strip() and split.strip().lower() not in _SPLITS:
            remedy = "Write train, gate or sealed, or set `split` in [tasks]."
            raise ValueError(f'"{split[:40]}" is not a split. {remedy}')

        parts: dict[str, Any] = {}
        text, answer = next(iter(inputs.values()), ""), ""
        if not isinstance(self._table.input, str):
            text, parts["fields"] = _json(inputs), inputs
        elif chat := read_chat(text):
            parts["messages"], answer = chat
            text = _json(parts["messages"])
        answers = {name: _cell(row, column) for name, column in self._expected.items()}
        if len(answers) > 1:
            answer = _json({name: each.strip() for name, each in answers.items()})
            parts["metadata"] = {EXPECTED_FIELDS: list(answers)}
        else:
            answer = next(filter(str.strip, answers.values()), answer)
        return Task(
            id=_cell(row, self._id).strip() or str(number),
            input=text,
            expected=answer or None,
            files=files,
            split=_SPLITS.get(split.strip().lower()),
            **parts,
        )


def holds_chats(cell: str) -> bool:
    try:
        return read_chat(cell) is not None
    except ValueError:
        return True


def _cell(row: Mapping[str, str], column: str) -> str:
    if isinstance(cell := row.get(column, ""), Unusable):
        raise ValueError(f'"{column}" {cell}')
    return cell


def _are(names: Sequence[str]) -> str:
    return " and ".join(f'"{name}"' for name in names) + (" are" if len(names) > 1 else " is")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
