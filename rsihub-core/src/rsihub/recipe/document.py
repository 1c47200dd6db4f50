"""Reading a recipe's TOML, and laying it over the recipe that it extends."""

from functools import reduce
from importlib import resources
from pathlib import Path
from typing import Any

import tomli

from rsihub.base import plugins
from rsihub.base.decoding import read_text
from rsihub.base.errors import UsageError
from rsihub.recipe.paths import to_path
from rsihub.slots.table import REPLACED_BY_SEARCH

_MAX_BYTES = 1_000_000
_MAX_EXTENDS = 16
ALTERNATIVES = (("command", "entry"), ("command", "python"), ("model", "models"))
"""Keys of `[target]` that exclude each other."""
_DISPLACES = {
    "operators": [(slot, "search") for slot in REPLACED_BY_SEARCH],
    "target": [*ALTERNATIVES, *((second, first) for first, second in ALTERNATIVES)],
}


def read_document(path: Path, depth: int = 0) -> dict[str, Any]:
    """The recipe at `path` with `extends` applied. Raises UsageError."""
    try:
        text = read_text(path, _MAX_BYTES)
    except ValueError as error:
        raise UsageError(f"{error} `rsihub init` writes a recipe to start from.") from None
    return _extended(_parse(text, str(path)), path, depth)


def ready_recipe(name: str, path: Path, depth: int = 0) -> dict[str, Any]:
    """An installed recipe, on behalf of the one at `path`."""
    try:
        package = plugins.load(plugins.find("recipes", name))
    except UsageError as error:
        raise UsageError(f"{path}: extends: {error}") from None
    file = resources.files(package) / f"{name}.toml"
    if not file.is_file():
        raise UsageError(
            f'{path}: extends: the plugin that has "{name}" was installed without {file}. '
            "Have its build include that file, and install it again."
        )
    return _extended(_parse(file.read_text(encoding="utf-8"), file.name), path, depth)


def _parse(text: str, name: str) -> dict[str, Any]:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()
        remedy = "Correct the TOML there."
        if any(quote in line for quote in "\u201c\u201d\u2018\u2019"):
            remedy = 'Replace the curly quotes with straight ones (").'
        elif "\xa0" in line:
            remedy = "Replace the no-break space with an ordinary one."
        elif line.startswith("```"):
            remedy = "Remove the Markdown fence."
        elif "\\" in line:
            remedy = "Write a path with /, and other text with backslashes in single quotes."
        raise UsageError(f"{name}: {error}: `{line:.80}`. {remedy}") from None
    except RecursionError:
        raise UsageError(f"{name}: its tables are nested too deeply. Flatten them.") from None


def _extended(document: dict[str, Any], path: Path, depth: int) -> dict[str, Any]:
    names = document.pop("extends", [])
    layers = [_base(name, path, depth) for name in (names if isinstance(names, list) else [names])]
    return reduce(overlay, [*layers, document])


def _base(name: object, path: Path, depth: int) -> dict[str, Any]:
    if not isinstance(name, str):
        raise UsageError(
            f'{path}: extends must be a name, such as "hill_climb", or a list of them.'
        )
    if depth >= _MAX_EXTENDS:
        raise UsageError(f'{path}: extends: "{name}" leads back to itself. Break the circle.')
    if not name.endswith(".toml"):
        return ready_recipe(name, path, depth + 1)
    if "/" in name:
        raise UsageError(
            f"{path}: extends: paths are relative to the recipe, so {name} must lie beside it."
        )
    return read_document(to_path(name, path.parent), depth + 1)


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key. A table with `use` replaces; one without it adjusts settings.

    A key takes away those below that it stands in place of, or it might have no effect.
    """
    merged = dict(base)
    for key, value in changes.items():
        below = merged.get(key)
        if isinstance(value, dict) and "use" not in value:
            if isinstance(below, list) and len(below) == 1:
                below = below[0]
            if isinstance(below, str):
                below = {"use": below}
            if isinstance(below, dict):
                gone = {old for new, old in _DISPLACES.get(key, ()) if new in value} - value.keys()
                value = overlay({name: below[name] for name in below if name not in gone}, value)
        merged[key] = value
    return merged
