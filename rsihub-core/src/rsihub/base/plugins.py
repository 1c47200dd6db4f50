"""Finding plugins through entry points. Only what is asked for by name is imported."""

import difflib
import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points, version
from typing import Any

from rsihub.base.errors import UsageError
from rsihub.base.text import suggestion

_CORE = "rsihub-core"
_NAMES_CORE = re.compile(r"rsihub[-_.]core(?![\w.-])", re.IGNORECASE)

_entry_points = cache(entry_points)  # Asking for one group reads every distribution as well.


@cache
def installed(group: str) -> Mapping[str, list[EntryPoint]]:
    """The entry points of `rsihub.<group>` by name. More than one under a name is a clash."""
    found: dict[str, list[EntryPoint]] = {}
    for entry in _entry_points().select(group=f"rsihub.{group}"):
        found.setdefault(entry.name, []).append(entry)
    return dict(sorted(found.items()))


def default_method() -> str:
    """The recipe that new projects extend: one named in `rsihub.default_method`, or hill climb."""
    return next(iter(installed("default_method")), "hill_climb")


def origin(entry: EntryPoint) -> tuple[str, str]:
    """The name and version of the distribution that publishes `entry`."""
    assert entry.dist is not None
    return _origin(entry.dist)


@cache
def _origin(distribution: Any) -> tuple[str, str]:
    metadata = distribution.metadata
    return metadata["Name"], metadata["Version"]


def is_core(entry: EntryPoint) -> bool:
    return origin(entry)[0] == _CORE


def find(group: str, name: str) -> EntryPoint:
    """Raises UsageError if no distribution, or more than one, publishes `name`."""
    known = installed(group)
    if name not in known:
        raise UsageError(f'"{name}" is not installed. {_where_to_get(group, name, known)}')
    if len(known[name]) > 1:
        owners = " and ".join(sorted(origin(entry)[0] for entry in known[name]))
        raise UsageError(f'"{name}" is published by both {owners}. Uninstall one of them.')
    return known[name][0]


def _where_to_get(group: str, name: str, known: Mapping[str, object]) -> str:
    family = name.partition(".")[0]
    siblings = [other for other in known if other.partition(".")[0] == family]
    if siblings or difflib.get_close_matches(name, known, cutoff=0.8):
        return suggestion(name, siblings or known)
    distribution = f"rsihub-{family.replace('_', '-')}"
    if group == "operators" and "." in name:
        return f"It comes with {distribution}. `rsihub operators` lists what is installed."
    if group == "recipes" or (group, name) == ("runtimes", "ray"):
        return f"It comes with {distribution}. Installed: {', '.join(known)}."
    return suggestion(name, known)


def load(entry: EntryPoint) -> Any:
    """Raises UsageError if it was written for another version of the core, or cannot be run."""
    _require_this_core(entry)
    try:
        return entry.load()
    except (Exception, SystemExit) as error:
        raise UsageError(
            f'"{entry.name}" from {origin(entry)[0]} failed to import: '
            f"{type(error).__name__}: {error}. Reinstall or remove that distribution."
        ) from error


def _require_this_core(entry: EntryPoint) -> None:
    """Installers only warn when an upgrade of the core leaves a plugin's bounds behind."""
    if is_core(entry):
        return
    if wanted := _other_core(entry.dist):
        raise UsageError(
            f'"{entry.name}" from {origin(entry)[0]} was written for {_CORE}{wanted}, and this is '
            f"{version(_CORE)}. Install versions of the two that fit."
        )


@cache
def _other_core(distribution: Any) -> str | None:
    from packaging.requirements import Requirement

    lines = (line for line in distribution.requires or () if _NAMES_CORE.match(line))
    for needed in map(Requirement, lines):
        applies = needed.marker is None or needed.marker.evaluate()
        if applies and not needed.specifier.contains(version(_CORE), prereleases=True):
            return str(needed.specifier)
    return None
