"""`rsihub init --agent`: a recipe for the user's own application, which is left as it is."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from rsihub.base.errors import UsageError
from rsihub.base.strict import problems
from rsihub.base.surface import Surface
from rsihub.measure.local import require_script
from rsihub.recipe.entry import require_defined
from rsihub.recipe.model import Target
from rsihub.scaffold.writing import relative, toml
from rsihub.search.relocation import installed_beside
from rsihub.search.seed import read_seed
from rsihub.templates import Template
from rsihub.toolkit.files import is_prose

_ENVIRONMENTS = (".venv", "venv", "env")
_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")
_VARIABLE = re.compile(rb"(?m)^[ \t]*(?:export[ \t]+)?([A-Za-z_]\w*)[ \t]*=")
_FROM_THE_GATEWAY = ("OPENAI_", "ANTHROPIC_")
_CALLS = 5


@attrs.frozen(kw_only=True)
class Application:
    template: Template
    runs: str
    """The first lines of `[target]`."""
    notes: tuple[str, ...]


def inspect_application(
    agent: Path, entry: str, patterns: Sequence[str], python: Path | None, folder: Path
) -> Application:
    """For a recipe in `folder`. Raises UsageError."""
    try:
        target, surface = Target(path=agent, entry=entry), Surface(include=tuple(patterns))
        require_defined(entry, agent)
    except ValueError as error:
        raise UsageError(next(problems(error, "--entry or --surface"))) from None
    files = read_seed(agent, (), ()).files
    require_script(target)
    for pattern in patterns:
        if not pattern.startswith("!") and not any(map(Surface(include=(pattern,)).allows, files)):
            raise UsageError(
                f'--surface: "{pattern}" matches no file of {agent} that Git would keep. Write it '
                "from that folder, in quotes."
            )
    editable = sorted(filter(surface.allows, files))
    if python and not python.is_file():
        raise UsageError(f"--python: {python} is no file. Name one such as .venv/bin/python.")
    python = python or _interpreter(agent)

    runs = [f"path = {toml(relative(agent, folder))}  # it is copied, never changed"]
    runs.append(f"entry = {toml(entry)}  # called with each task; it returns the answer")
    notes = [f"{entry} runs with {python or sys.executable}."]
    notes.append(
        f"These files may change: {', '.join(editable[:10])}{', ...' * bool(editable[10:])}."
    )
    if python:
        runs.append(f"python = {toml(_spelt(python, agent))}  # from that folder")
        if beside := installed_beside(agent, python.absolute().parent.parent):
            names = [relative(each, folder) for each in beside]
            runs.append(f"read = {toml(names)}  # packages that are installed in place")
    if names := _variables(agent):
        runs.append("# .env is not read. Export those that the agent needs, and keep them here:")
        runs.append("# env = { " + ", ".join(f'{name} = "${{{name}}}"' for name in names) + " }")
        notes.append(f"Trials do not get {', '.join(names)} from .env unless `env` names them.")
    prose = next(filter(is_prose, editable), "")
    return Application(
        template=Template(
            folders=(),
            prompt_file=prose,
            include=tuple(patterns),
            operators="" if prose else 'mutate = "core.edit"  # a model with file tools',
            calls=_CALLS,
        ),
        runs="\n".join(runs),
        notes=tuple(notes),
    )


def _up_to_the_root(agent: Path) -> list[Path]:
    """The folder and, if it lies in a repository, those above it there."""
    folders = [agent.resolve(), *agent.resolve().parents]
    depth = next((n for n, each in enumerate(folders) if (each / ".git").exists()), 0)
    return folders[: depth + 1]


def _interpreter(agent: Path) -> Path | None:
    """Of the nearest environment, or else of the active one. None stands for RSIHub's own."""

    def environments() -> Iterator[Path]:
        yield from (each / name for each in _up_to_the_root(agent) for name in _ENVIRONMENTS)
        yield from (Path(os.environ[name]) for name in _ACTIVE if os.environ.get(name))

    return next((path for each in environments() if (path := each / "bin/python").is_file()), None)


def _spelt(python: Path, agent: Path) -> str:
    """Relative inside the repository, so that the recipe works in another clone."""
    path = python.parent.resolve() / python.name
    is_inside = path.is_relative_to(_up_to_the_root(agent)[-1])
    return relative(path, agent) if is_inside else str(path)


def _variables(agent: Path) -> list[str]:
    """The names in `.env`, and never the values."""
    files = filter(Path.is_file, (each / ".env" for each in _up_to_the_root(agent)))
    names = {name.decode() for file in files for name in _VARIABLE.findall(file.read_bytes())}
    return sorted(name for name in names if not name.startswith(_FROM_THE_GATEWAY))
