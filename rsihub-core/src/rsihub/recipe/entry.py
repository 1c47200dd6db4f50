"""`[target] entry`: a Python function as a command, which every runtime knows how to run."""

import os
import re
import symtable
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import resources
from importlib.util import decode_source
from pathlib import Path

from rsihub.base.text import suggestion

_MAKES_NAMES = re.compile(r"import\s*\*|\b(?:globals|locals|vars)\(\)|\bexec\(|\bsys\.modules\b")


@cache
def _caller() -> str:
    return resources.files(__package__).joinpath("call_entry.py").read_text(encoding="utf-8")


def command_for(python: str, entry: str) -> tuple[str, ...]:
    """Raises ValueError."""
    module, _, name = entry.partition(":")
    is_dotted = all(part.isidentifier() for part in f"{module}.{name}".split("."))
    if not is_dotted or module.endswith(".py"):
        raise ValueError(f'`entry` must look like "package.module:function", not "{entry}"')
    return python, "-c", _caller(), entry


def entry_of(command: Sequence[str]) -> str | None:
    """The entry that `command` was made for, if any."""
    return command[3] if len(command) == 4 and command[2] == _caller() else None


def files_of(entry: str, roots: Sequence[str] = ()) -> list[str]:
    """Where its module may lie, from the agent's folder. `roots` are more to import from."""
    module = entry.partition(":")[0].replace(".", "/")
    folders = ("", "src/", *(f"{root}/" for root in roots if root))
    return [f"{folder}{module}{end}" for folder in folders for end in (".py", "/__init__.py")]


def require_defined(entry: str, folder: Path, roots: Sequence[str] = ()) -> None:
    """Raises ValueError if the text of its module shows that it lacks the name. Nothing is run."""
    name = entry.partition(":")[2].partition(".")[0]
    files = [folder / place for place in files_of(entry, roots) if os.path.isfile(folder / place)]
    if files and all((names := _names_in(file)) and name not in names for file in files):
        public = (each for each in _names_in(files[0]) if not each.startswith("_"))
        raise ValueError(f'{files[0]} has no "{name}". {suggestion(name, public)}')


def _names_in(module: Path) -> set[str]:
    """Those at its top level. Empty if only running it would tell."""
    try:
        text = decode_source(module.read_bytes())
        with warnings.catch_warnings(action="ignore"):
            names = set(symtable.symtable(text, module.name, "exec").get_identifiers())
        if module.name == "__init__.py":  # Importing a submodule binds its name here.
            names |= {each.stem for each in module.parent.iterdir()}
    except (OSError, SyntaxError, ValueError, RecursionError):  # Its Python may be newer than ours.
        return set()
    return set() if "__getattr__" in names or _MAKES_NAMES.search(text) else names
