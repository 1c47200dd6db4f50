"""Plain text for messages."""

import difflib
from collections.abc import Iterable, Sequence


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = (map(str.ljust, row, widths) for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def counted(number: float, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, or else all of them."""
    options = sorted(known)
    if close := difflib.get_close_matches(word, options, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(options)}." if options else "There are none."
