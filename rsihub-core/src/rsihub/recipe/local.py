"""Plugins that are tried from a Python file beside the recipe, with no packaging."""

import builtins
import linecache
import pickle
import sys
import traceback
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import attrs

from rsihub.base.codec import digest


@attrs.frozen
class LocalFile:
    """Its text and that of the modules beside it which it imports.

    Other processes get the texts, so each file is read only once. They make a package that is named
    by its place and content, so that two projects' files never meet in `sys.modules`.
    """

    name: str
    """As the recipe writes it."""
    path: Path
    text: str
    modules: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    """By path from the file's folder."""

    def load(self) -> ModuleType:
        """Raises ValueError, with the line, if it cannot be run."""
        package = f"rsihub_local_{digest([str(self.path), self.text, self.modules])[:16]}"
        if package not in sys.modules:
            sys.meta_path.insert(0, _Importer(package, self))
        try:
            return import_module(f"{package}.{self._stem}")
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {f.lineno}" for f in frames if f.filename == str(self.path)]
            raise ValueError(f"{self.name}{''.join(lines[-1:])}: {error!r}. Mend it") from None

    def defined(self) -> dict[str, Any]:
        """Its own classes and functions, by name."""
        module = self.load()
        members = vars(module).items()
        return {k: v for k, v in members if getattr(v, "__module__", "") == module.__name__}

    @property
    def texts(self) -> dict[str, str]:
        """All of them, by path from the recipe."""
        beside = {str(Path(self.name).parent / name): text for name, text in self.modules.items()}
        return {**beside, self.name: self.text}

    @property
    def _stem(self) -> str:
        return self.path.stem.replace(".", "_")


class _Importer:
    def __init__(self, package: str, file: LocalFile) -> None:
        self._package = package
        self._files = {f"{package}.{file._stem}": (file.path, file.text)}
        self._folders = {package}
        for name, text in file.modules.items():
            *folders, stem = [package, *Path(name).with_suffix("").parts]
            self._folders |= {".".join(folders[: end + 1]) for end in range(len(folders))}
            module = ".".join(folders if stem == "__init__" else [*folders, stem])
            self._files.setdefault(module, (file.path.parent / name, text))

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._files and name not in self._folders:
            return None
        return ModuleSpec(name, self, is_package=name in self._folders)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self._files:
            path, text = self._files[module.__name__]
            linecache.cache[str(path)] = (len(text), None, text.splitlines(True), str(path))
            own = {**vars(builtins), "__import__": self._import}
            vars(module).update(__builtins__=own, __file__=str(path))
            exec(compile(text, path, "exec"), vars(module))

    def _import(
        self, name: str, scope: Any = None, _: Any = None, names: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top = f"{self._package}.{name.partition('.')[0]}"
        if level or not (top in self._files or top in self._folders):
            return builtins.__import__(name, scope, None, names, level)
        module = builtins.__import__(f"{self._package}.{name}", scope, None, names)
        return module if names else sys.modules[top]


def pack(value: object, files: Iterable[LocalFile | None]) -> bytes:
    """For another process. `files` are those that define what `value` holds."""
    return pickle.dumps(([each for each in files if each], pickle.dumps(value)))


def unpack(packed: bytes) -> Any:
    files, value = pickle.loads(packed)
    for file in files:
        file.load()
    return pickle.loads(value)
