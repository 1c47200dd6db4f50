"""A result as titled tables, and those as plain text, Markdown or CSV."""

import csv
import io
import re
from collections.abc import Sequence
from typing import TypeAlias

import attrs

from rsihub.base.text import table

_MARKUP = re.compile(r"[\\`*_\[\]<>|&#~$@]|(?<=:)/|(?<=www)\.")


@attrs.frozen
class Figure:
    """A number, and how people are shown it. None is a figure that is not known."""

    value: float | None
    text: str

    def __str__(self) -> str:
        return self.text


Cell: TypeAlias = str | Figure
Row: TypeAlias = Sequence[Cell]


@attrs.frozen
class Section:
    """A table whose first column names its rows, and sentences below it. No text is markup."""

    title: str
    header: tuple[str, ...] = ()
    rows: Sequence[Row] = ()
    notes: Sequence[str] = ()


def number(value: float | None, spec: str = ",.0f") -> Figure:
    return Figure(value, "-" if value is None else format(value, spec))


def percent(score: float | None) -> Figure:
    return number(score, ".1%")


def points(gain: float | None) -> Figure:
    return number(None if gain is None else round(100 * gain, 9) + 0.0, "+.1f")


def dollars(usd: float | None) -> Figure:
    return Figure(usd, "unknown" if usd is None else f"${usd:,.{4 if 0 < usd < 0.01 else 2}f}")


def times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def as_text(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        rows = [[_line(cell) for cell in row] for row in (section.header, *section.rows)]
        body = [table(rows)] if section.rows else []
        blocks.append("\n".join([section.title.upper(), *body, *map(_line, section.notes)]))
    return "\n\n".join(blocks)


def as_markdown(sections: Sequence[Section]) -> str:
    def escaped(cell: Cell) -> str:
        return cell.text if isinstance(cell, Figure) else _MARKUP.sub(r"\\\g<0>", _line(cell))

    blocks = []
    for section in sections:
        blocks.append(f"## {escaped(section.title)}")
        if section.rows:
            rule = ["--:" if isinstance(cell, Figure) else "---" for cell in section.rows[0]]
            rows = [section.header, rule, *section.rows]
            blocks.append("\n".join(f"| {' | '.join(map(escaped, row))} |" for row in rows))
        blocks += map(escaped, section.notes)
    return "\n\n".join(blocks)


def as_csv(sections: Sequence[Section]) -> str:
    """One value a line. Text that starts with no letter gets a `'`, so that it stays text."""

    def value(cell: Cell) -> str | float | None:
        if isinstance(cell, Figure):
            return cell.value
        return cell if not cell or cell[0].isalpha() else f"'{cell}"

    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(["section", "row", "column", "value"])
    for section in sections:
        for name, *cells in section.rows:
            for column, cell in zip(section.header[1:], cells, strict=True):
                writer.writerow(map(value, (section.title, name, column, cell)))
        writer.writerows(map(value, (section.title, "", "note", note)) for note in section.notes)
    return text.getvalue().rstrip("\n")


def _line(cell: Cell) -> str:
    return " ".join(str(cell).split())
