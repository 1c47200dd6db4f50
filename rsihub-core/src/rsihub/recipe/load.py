"""From a recipe's file to a `Recipe`, with its plugins found and their settings checked."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import attrs

from rsihub.base import plugins, strict
from rsihub.base.codec import digest
from rsihub.base.decoding import read_text
from rsihub.base.errors import UsageError
from rsihub.base.settings import Program, TextFile
from rsihub.base.surface import Surface
from rsihub.base.text import suggestion
from rsihub.recipe.document import ALTERNATIVES, read_document, ready_recipe
from rsihub.recipe.entry import require_defined
from rsihub.recipe.hooks import bind, with_hooks
from rsihub.recipe.imports import local_modules
from rsihub.recipe.local import LocalFile
from rsihub.recipe.model import (
    DEFAULT_RUNTIME,
    DEFAULT_SCORER,
    Binding,
    Caps,
    Columns,
    Evaluator,
    Experiment,
    Limits,
    Model,
    Observation,
    ObserverLimits,
    Plugin,
    Recipe,
    Target,
    Tasks,
)
from rsihub.recipe.paths import to_path, to_program
from rsihub.recipe.scoring import takes
from rsihub.recipe.shapes import require_shape, spreads
from rsihub.slots.dispatch import hooks_of, slots_of
from rsihub.slots.table import REPLACED_BY_SEARCH, REQUIRED, SEVERAL, SLOTS

T = TypeVar("T")

_TABLES = (
    "experiment",
    "budget",
    "target",
    "surface",
    "tasks",
    "evaluator",
    "models",
    "operators",
)
_MAX_TEXT_FILE_BYTES = 10_000_000


class Guard:
    """Is shown what `[operators]` points at before it is used, and refuses with ValueError."""

    def path(self, path: Path) -> None:
        """A setting that is a path, such as one of `read`."""

    def file(self, path: Path) -> None:
        """A prompt, or a file that a command names, whose content the operator would get."""

    def source(self, name: str, text: str) -> None:
        """An operator's file, which this process would run."""


def load_recipe(
    path: Path, document: dict[str, Any] | None = None, guard: Guard | None = None
) -> Recipe:
    """Raises UsageError, naming the file, the key and the remedy.

    With `document`, that is read in place of the file, and `path` only anchors relative paths.
    """
    reader = _Reader(path)
    recipe = reader.recipe(read_document(path) if document is None else document, guard or Guard())
    # A stored recipe, or one that starts from a champion, runs other files than `target.path` has.
    if document is None and not recipe.experiment.start_from:
        reader.require_entry(recipe.target)
    return recipe


def load_scorer(document: Mapping[str, Any]) -> Plugin:
    """Of a stored recipe, whose other plugins are not loaded. Raises UsageError."""
    return _Reader(Path("recipe.toml"), _NoSource()).scorer(document["tasks"])


class _NoSource(Guard):
    def source(self, name: str, text: str) -> None:
        raise ValueError("a stored recipe runs no file")


class _Reader:
    def __init__(self, path: Path, guard: Guard | None = None) -> None:
        self._path = path
        self._files: list[LocalFile] = []
        self._wrapping: list[Plugin] = []
        self._folder = Path(os.path.abspath(path)).parent
        self._models: Mapping[str, Model] = {}
        self._runs_in: Path | None = None
        self._guard = guard or Guard()
        self._named: list[Program | TextFile] = []
        self._converter = strict.make_converter()
        hook = self._converter.register_structure_hook
        hook(Path, lambda value, _: self._place(value))
        hook(Plugin, lambda value, _: value)
        hook(Columns, lambda value, _: self._columns(value))
        hook(Program, lambda value, _: self._note(self._program(value)))
        hook(TextFile, lambda value, _: self._note(self._text_file(value)))

    def recipe(self, document: dict[str, Any], guard: Guard) -> Recipe:
        if "compare" in document:
            raise self._error("it has a [compare] table, so `rsihub compare` checks and runs it.")
        self._require_known(document, (*_TABLES, "observers", "plugins"), "the recipe has no table")
        for name in ("target", "tasks"):
            if name not in document:
                raise self._error(f"the recipe needs a [{name}] table, with its `path`.")
        tables = {name: self._table(document.get(name, {}), name) for name in _TABLES}
        for name, table in tables.items():
            self._require_storable(table, name)
        self._models = self._read(tables["models"], dict[str, Model], "models")
        for one, other in ALTERNATIVES:
            if {one, other} <= tables["target"].keys():
                raise self._error(f"target: `{one}` and `{other}` exclude each other. Remove one.")
        target = self._read(tables["target"], Target, "target")
        self._require_served(target.models)
        self._require_models(target, "target")
        self._files = self._plugin_files(document.get("plugins", []), guard)
        tasks = self._tasks(tables["tasks"])
        runtime = self._runtime(tables["evaluator"].get("runtime", DEFAULT_RUNTIME), tasks)
        observers = self._observers(document.get("observers", []))
        self._runs_in = target.path
        return Recipe(
            path=self._folder / self._path.name,
            document=document,
            experiment=self._read(tables["experiment"], Experiment, "experiment"),
            budget=self._read(tables["budget"], Caps, "budget"),
            target=target,
            surface=self._read(tables["surface"], Surface, "surface"),
            tasks=tasks,
            evaluator=self._read(
                {**tables["evaluator"], "runtime": runtime}, Evaluator, "evaluator"
            ),
            models=self._models,
            operators=self._operators(tables["operators"], guard),
            observers=observers,
            plugins=tuple(map(_as_plugin, self._files)),
        )

    def require_entry(self, target: Target) -> None:
        if target.entry:
            with self._at("target.entry"):
                roots = target.env.get("PYTHONPATH", "").split(":")
                require_defined(target.entry, target.path, roots)

    def scorer(self, tasks: Mapping[str, Any]) -> Plugin:
        return self._plugin("scorers", tasks.get("scorer", DEFAULT_SCORER), "tasks.scorer")

    def _plugin_files(self, written: object, guard: Guard) -> list[LocalFile]:
        files = []
        for name in self._read(
            [written] if isinstance(written, str) else written, list[str], "plugins"
        ):
            with self._at("plugins"):
                if not name.endswith(".py"):
                    raise ValueError(f'"{name}" is no Python file. Installed plugins need no entry')
                file = self._local_file(name, guard)
            with self._at(f'plugins: "{name}"'):
                require_shape("operators", file.load())
            files.append(file)
        return files

    def _classes(self, fits: Callable[[type], object]) -> Iterator[str]:
        """The names of those that the files of `plugins` define."""
        for file in self._files:
            for name, kind in file.defined().items():
                if isinstance(kind, type) and fits(kind):
                    yield f"{file.name}:{name}"

    def _tasks(self, table: Mapping[str, Any]) -> Tasks:
        own = {"scorer": self.scorer(table)}
        if "source" in table:
            own["source"] = self._plugin("tasks", table["source"], "tasks.source")
        names = () if "source" in own else self._classes(lambda kind: hasattr(kind, "accepts"))
        sources = tuple(self._plugin("tasks", name, "plugins") for name in names)
        return attrs.evolve(self._read({**table, **own}, Tasks, "tasks"), local_sources=sources)

    def _runtime(self, written: object, tasks: Tasks) -> Plugin:
        runtime = self._plugin("runtimes", written, "evaluator.runtime")
        if not spreads(runtime.instance):
            return runtime
        ready = runtime.instance.with_inner(
            tasks, lambda inner: self._plugin("runtimes", inner, "evaluator.runtime.inside")
        )
        return attrs.evolve(runtime, instance=ready)

    def _observers(self, written: object) -> tuple[Observation, ...]:
        self._require_storable(written, "observers")
        observers: list[Observation] = []
        for index, entry in enumerate(written if isinstance(written, list) else [written]):
            place = f"observers[{index}]"
            plugin = self._plugin("observers", entry, place, ObserverLimits)
            if any(
                plugin.instance == earlier.instance or plugin.fingerprint == earlier.fingerprint
                for earlier in observers
            ):
                raise self._error(f"{place} repeats an earlier observer. Remove it.")
            limits = self._part(plugin.settings, ObserverLimits, place)
            observers.append(Observation(**attrs.asdict(plugin, recurse=False), limits=limits))
        return tuple(observers)

    def _operators(self, table: dict[str, Any], guard: Guard) -> dict[str, tuple[Binding, ...]]:
        self._guard = guard
        self._require_known(table, SLOTS, "operators has no slot")
        if missing := [slot for slot in REQUIRED if slot not in table]:
            baseline = ready_recipe("hill_climb", self._path)["operators"]
            table = {**table, **{slot: baseline[slot] for slot in missing}}
        is_driven = table.get("search") or any("search" in hooks_of(f.load()) for f in self._files)
        unused = REPLACED_BY_SEARCH if is_driven else ()
        bound = {
            slot: self._slot(slot, [] if slot in unused else table.get(slot, []), slot in unused)
            for slot in SLOTS
        }
        named = {type(each.instance) for each in self._wrapping}
        loose = self._classes(
            lambda kind: kind not in named and hooks_of(kind, wrappers=True) and not slots_of(kind)
        )
        self._wrapping += [self._plugin("operators", name, "plugins") for name in loose]
        with self._at("operators"):
            operators = with_hooks(bound, self._wrapping, list(map(_as_plugin, self._files)))
            if idle := next((each for slot in unused for each in operators[slot]), None):
                raise ValueError(
                    f"{idle.name} has rsihub_{idle.slot}, which a search replaces. Remove it"
                )
        return operators

    def _slot(self, slot: str, written: object, is_unused: bool) -> list[Binding]:
        entries = written if isinstance(written, list) else [written]
        bindings: list[Binding] = []
        for index, entry in enumerate(entries):
            place = f"operators.{slot}" + (f"[{index}]" if len(entries) > 1 else "")
            plugin = self._plugin("operators", entry, place, Limits)
            self._wrapping.append(plugin)
            if slot in (fits := slots_of(plugin.instance)):
                limits = self._part(plugin.settings, Limits, place)
                bindings.append(bind(plugin, slot, bindings, limits))
            elif slot not in hooks_of(plugin.instance, wrappers=True):
                serves = " or ".join(fits or hooks_of(plugin.instance, wrappers=True)) or "no slot"
                raise self._error(f'{place}: "{plugin.name}" is for {serves}. Bind it there.')
        is_optional = is_unused or slot not in REQUIRED
        if slot not in SEVERAL and len(bindings) not in (1, int(not is_optional)):
            remedy = " List the operator beside its wrapper." * (len(entries) > len(bindings))
            raise self._error(f"operators.{slot} takes one operator, not {len(bindings)}.{remedy}")
        return bindings

    def _plugin(
        self, group: str, written: object, place: str, common: type | None = None
    ) -> Plugin:
        """`common` is a class whose keys the table may hold beside the plugin's own."""
        settings = {"use": written} if isinstance(written, str) else written
        if not isinstance(settings, dict) or not isinstance(name := settings.get("use"), str):
            raise self._error(f'{place} must be a name, or a table with `use = "NAME"`.')
        settings = {key: value for key, value in settings.items() if key != "use"}
        with self._at(place):
            kind, file, (distribution, version) = self._find(group, name)
            has_settings = isinstance(kind, type) and attrs.has(kind)
            if not has_settings and (
                group == "runtimes" or (group == "operators" and slots_of(kind))
            ):
                raise ValueError(f'"{name}" is not an attrs class, as a plugin must be')
        self._require_known(settings, _keys(kind) + _keys(common), f"{place} has no option")
        self._named = []
        if has_settings:
            instance = self._part(settings, kind, place)
        with self._at(f'{place}: "{name}"'):
            if not has_settings:
                instance = _plain(kind, group)
            require_shape(group, instance)
        self._require_models(instance, place)
        contents = [each.digest if isinstance(each, Program) else each.text for each in self._named]
        programs = [each for each in self._named if isinstance(each, Program)]
        if file and group == "scorers":  # So that it is hidden and watched, as a script is.
            modules = tuple(file.path.parent / each for each in file.modules)
            programs.append(Program((), (file.path, *modules), modules=modules))
        beside = [file.modules] if file and file.modules else []
        return Plugin(
            name=name,
            settings=settings,
            instance=instance,
            distribution=distribution,
            version=version,
            fingerprint=digest([name, settings, contents, file and file.text, *beside]),
            file=file,
            programs=tuple(programs),
        )

    def _find(self, group: str, name: str) -> tuple[Any, LocalFile | None, tuple[str, str]]:
        """What `name` stands for, its file if it is `FILE.py:CLASS`, and its origin."""
        written, _, attribute = name.rpartition(":")
        if written.endswith(".py"):
            file = self._local_file(written, self._guard)
        elif name not in plugins.installed(group) and (
            files := [each for each in self._files if name in vars(each.load())]
        ):
            file = files[0]
        else:
            entry = plugins.find(group, name)
            return plugins.load(entry), None, plugins.origin(entry)
        if attribute not in (names := vars(file.load())):
            hint = suggestion(attribute, file.defined())
            raise ValueError(f'{file.name} has no "{attribute}". {hint}')
        return names[attribute], file, (file.name, digest(file.text)[:16])

    def _local_file(self, name: str, guard: Guard) -> LocalFile:
        guard.file(path := to_path(name, self._folder))
        text = read_text(path, _MAX_TEXT_FILE_BYTES)
        modules = {
            str(each.relative_to(path.parent)): read_text(each, _MAX_TEXT_FILE_BYTES)
            for each in local_modules(text, path.parent)
            if each != path and each.is_relative_to(path.parent)
        }
        file = LocalFile(name, path, text, modules)
        for each, source in file.texts.items():
            guard.source(each, source)
        return file

    def _require_models(self, instance: object, place: str) -> None:
        for key in _keys(type(instance)):
            name = getattr(instance, key)
            if key.rpartition("_")[2] == "model" and isinstance(name, str):
                self._model(name, f"{place}.{key}")

    def _require_served(self, tables: tuple[str, ...]) -> None:
        names = [self._model(table, "target.models").name for table in tables]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise self._error(
                f'target.models: two of them have the name "{twice}", so a request could not '
                "choose. Keep one."
            )

    def _model(self, name: str, place: str) -> Model:
        if name not in self._models:
            remedy = suggestion(name, self._models) if self._models else "Add one."
            raise self._error(f"{place}: there is no [models.{name}] table. {remedy}")
        return self._models[name]

    def _require_known(self, table: Mapping[str, Any], known: Any, complaint: str) -> None:
        for key in table:
            if key not in known:
                raise self._error(f'{complaint} "{key}". {suggestion(key, known)}')

    def _require_storable(self, value: object, place: str) -> None:
        """TOML has values that JSON, a command line or the environment cannot hold."""
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                self._require_storable(item, f"{place}.{key}")
            return
        with self._at(place):
            if "\0" in str(strict.expect(value, str, float, bool)):
                raise ValueError("holds a NUL character. Remove it")

    def _columns(self, value: object) -> Columns:
        names = strict.expect(value, str, list)
        return names if isinstance(names, str) else tuple(strict.expect(n, str) for n in names)

    def _place(self, value: object) -> Path:
        self._guard.path(path := to_path(strict.expect(value, str), self._folder))
        return path

    def _program(self, value: object) -> Program:
        program = to_program(value, self._folder, self._runs_in)
        for path in program.files:
            self._guard.file(path)
        return program

    def _text_file(self, value: object) -> TextFile:
        self._guard.file(path := to_path(strict.expect(value, str), self._folder))
        return TextFile(read_text(path, _MAX_TEXT_FILE_BYTES))

    def _note(self, named: Program | TextFile) -> Program | TextFile:
        self._named.append(named)
        return named

    def _table(self, value: object, place: str) -> dict[str, Any]:
        return self._read(value, dict[str, Any], place)

    def _part(self, settings: Mapping[str, Any], kind: type[T], place: str) -> T:
        """From those of `settings` that `kind` has."""
        return self._read({k: v for k, v in settings.items() if k in _keys(kind)}, kind, place)

    def _read(self, value: object, kind: type[T], place: str) -> T:
        with self._at(place):
            return self._converter.structure(value, kind)

    @contextmanager
    def _at(self, place: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._error(f"\n{self._path}: ".join(strict.problems(error, place))) from None

    def _error(self, message: str) -> UsageError:
        return UsageError(f"{self._path}: {message}")


def _as_plugin(file: LocalFile) -> Plugin:
    """A file of `plugins` as a whole, for the hooks at its top level."""
    version = digest(file.texts)
    return Plugin(
        name=file.name,
        settings={},
        instance=None,
        distribution=file.name,
        version=version[:16],
        fingerprint=version,
        file=file,
    )


def _plain(kind: Any, group: str) -> Any:
    """A plugin with no settings."""
    if group == "scorers" and inspect.isroutine(kind):
        return kind
    if not (isinstance(kind, type) and takes(kind, 0)):
        raise ValueError("it is not an attrs class, as a plugin must be, nor one with no arguments")
    return kind()


def _keys(kind: Any) -> list[str]:
    has_settings = isinstance(kind, type) and attrs.has(kind)
    return [field.name for field in strict.settings_of(kind)] if has_settings else []
