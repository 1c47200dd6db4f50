"""Reading a table file, within limits."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from rsihub import UsageError
from rsihub.builtin.tables import limits
from rsihub.builtin.tables.delimited import read_delimited
from rsihub.builtin.tables.objects import read_objects
from rsihub.builtin.tables.rows import Table, Unreadable
from rsihub.tasks import read_text

_JSON = (".jsonl", ".ndjson", ".json")
_EXCEL = (".xlsx", ".xlsm")
SUFFIXES: tuple[str, ...] = (*_JSON, ".csv", ".tsv", *_EXCEL, ".parquet")


def read_table(
    path: Path, *, header: Sequence[str] = ("input", "expected"), sheet: str | None = None
) -> Table:
    """Read a table in any of the formats as text. Raises UsageError.

    `header` has column names that, if present, tell the header from a title above it, and the
    tasks from a workbook's other sheets.
    """
    columns: dict[str, None] = {}
    rows: list[dict[str, str]] = []
    places = []
    try:
        for place, row in _rows(path, header, sheet):
            limits.require_rows(len(rows) + 1, place)
            columns.update(dict.fromkeys(row))
            rows.append(row)
            places.append(place)
    except Unreadable as error:
        place, problem = error.args
        raise UsageError(f"{path}{f', {place}' if place else ''}: {problem}") from None
    return Table(tuple(columns), rows, places)


def _rows(
    path: Path, header: Sequence[str], sheet: str | None
) -> Iterator[tuple[str, dict[str, str]]]:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UsageError(f"{path} is not a task table. Save it as one of {', '.join(SUFFIXES)}.")
    if not path.exists():
        raise UsageError(f"{path}: No such file or directory. Check the path.")
    if suffix in _EXCEL:
        _require("openpyxl", "excel")
        from rsihub.builtin.tables.workbooks import read_workbook

        return read_workbook(path, header, sheet)
    if suffix == ".parquet":
        _require("pyarrow", "parquet")
        from rsihub.builtin.tables.parquet import read_parquet

        return read_parquet(path)
    return read_objects(_text(path)) if suffix in _JSON else read_delimited(_text(path), header)


def _require(library: str, extra: str) -> None:
    if not find_spec(library):
        command = f'pip install "./rsihub-core[{extra}]"'
        raise Unreadable("", f"reading it needs {library}. From a clone of RSIHub, run: {command}")


def _text(path: Path) -> str:
    try:
        text = read_text(path, limits.MAX_BYTES, limits.REMEDY)
    except ValueError as error:
        raise UsageError(str(error)) from None
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Counted before parsing: tiny values take many times their size in memory.
    if text.count("\n") > limits.MAX_LINES or sum(map(text.count, ",;|\t{[")) > limits.MAX_CELLS:
        raise UsageError(
            f"{path} is over the limit of {limits.MAX_LINES:,} lines or {limits.MAX_CELLS:,} "
            f"separators and brackets. {limits.REMEDY}"
        )
    return text
