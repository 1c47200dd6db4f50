"""Reporting what is wrong in a task set, several faults at a time."""

from collections.abc import Sequence
from pathlib import Path

from rsihub.base.errors import UsageError

_SHOWN = 5


def refuse(path: Path, problems: Sequence[tuple[str, str]]) -> None:
    """Raises UsageError with the first few `(place, problem)` pairs, if there are any."""
    shown = ((place.removeprefix(f"{path}/"), problem) for place, problem in problems[:_SHOWN])
    lines = [f"{path}, {place}: {problem}" for place, problem in shown]
    if len(problems) > _SHOWN:
        lines.append(f"... and {len(problems) - _SHOWN:,} more.")
    if lines:
        raise UsageError("\n".join(lines))
