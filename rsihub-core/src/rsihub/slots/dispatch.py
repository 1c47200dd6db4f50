"""Calling operators through pluggy."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, get_type_hints

import pluggy

from rsihub.slots import hookspecs
from rsihub.slots.archive import Archive, Link, TrainArchive
from rsihub.slots.contexts import Briefing, TrainContext
from rsihub.slots.results import Annotations, Evidence, Reflection, Screening, Verdict
from rsihub.slots.table import SLOTS
from rsihub.slots.views import Candidate

NEUTRAL: Mapping[str, Callable[[], object]] = {
    "analyze": Evidence,
    "validate": Verdict.accept,
    "novelty": Verdict.accept,
    "screen": Screening,
    "record": Annotations,
    "reflect": Reflection,
    "check": tuple,
}
"""What a hook gives where only wrappers, or a file's hook that returned None, were there."""


class _Part:
    """Some of a plugin's hooks. pluggy registers an object whole, and only once."""

    def __init__(self, hooks: Mapping[str, Callable[..., object]]) -> None:
        vars(self).update({f"rsihub_{name}": hook for name, hook in hooks.items()})


class Hooks:
    """One plugin manager for operators, and for what stands around them."""

    def __init__(
        self, operators: Mapping[str, object], around: Iterable[Mapping[str, Any]]
    ) -> None:
        """`operators` by binding key, with None for an empty place. `around` has hooks by name."""
        self._manager = _manager()
        self._own = {key: _Part(_own_hooks(each)) for key, each in operators.items()}
        for part in (*self._own.values(), *map(_Part, around)):
            self._manager.register(part)
        self._callers: dict[tuple[str, str], pluggy.HookCaller] = {}

    def call(self, key: str, hook: str, ctx: object) -> Any:
        """Of the operators only this one is called, so that the recipe alone orders them."""
        if (key, hook) not in self._callers:
            others = [part for other, part in self._own.items() if other != key]
            self._callers[key, hook] = self._manager.subset_hook_caller(f"rsihub_{hook}", others)
        return self._callers[key, hook](ctx=ctx)


def _own_hooks(operator: object) -> dict[str, Any]:
    own = hooks_of(operator)
    for name, neutral in NEUTRAL.items():
        if name not in own or inspect.ismodule(operator):
            own[name] = _or_else(own.get(name), neutral)
    return own


def _or_else(hook: Callable[..., object] | None, neutral: Callable[[], object]) -> object:
    @hookspecs.hookimpl
    def call(ctx: object) -> object:
        arguments = [ctx] if hook and inspect.signature(hook).parameters else []
        return neutral() if (result := hook and hook(*arguments)) is None else result

    return call


def hooks_of(plugin: object, *, wrappers: bool = False) -> dict[str, Any]:
    """Its plain hooks, or else its wrappers, by name without the prefix."""
    found = {}
    for name in (name for name in dir(plugin) if name.startswith("rsihub_")):
        options = _reader().parse_hookimpl_opts(plugin, name)
        if options and bool(options.get("wrapper") or options.get("hookwrapper")) == wrappers:
            found[(options.get("specname") or name).removeprefix("rsihub_")] = getattr(plugin, name)
    return found


def slots_of(operator: object) -> list[str]:
    """Those that it can fill."""
    return [slot for slot in SLOTS if slot in hooks_of(operator)]


def require_fit(plugin: object) -> None:
    """Raises ValueError if its hooks do not fit the hookspecs."""
    manager = _manager()
    try:
        manager.register(plugin)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        said = " ".join(str(error).split("\n")[-1:]).partition(" in plugin ")[0]
        raise ValueError(f"its hooks do not fit this version of RSIHub ({said})") from None
    hooks = hooks_of(plugin) | hooks_of(plugin, wrappers=True)
    for name in (name.removeprefix("rsihub_") for name in vars(hookspecs) if hasattr(plugin, name)):
        if hasattr(hookspecs, f"rsihub_{name}") and name not in hooks:
            raise ValueError(f"its method rsihub_{name} is not marked with @rsihub.hookimpl")
    for caller in manager.get_hookcallers(plugin) or ():
        for each in caller.get_hookimpls():
            _require_callable(plugin, caller.name, each)


def _require_callable(plugin: object, name: str, hook: pluggy.HookImpl) -> None:
    wraps = bool(hook.wrapper or hook.hookwrapper)
    if hook.function not in hooks_of(plugin, wrappers=wraps).values():
        raise ValueError(f"it may have one {name} and one wrapper of it, each named rsihub_...")
    if inspect.iscoroutinefunction(hook.function):
        raise ValueError(f"its {name} must be a plain def, not async")
    parameters = inspect.signature(hook.function).parameters.values()
    if any(each.kind is each.KEYWORD_ONLY and each.default is each.empty for each in parameters):
        raise ValueError(f"its {name} must take `ctx` by position, or nothing")
    if not wraps and name != "rsihub_check" and inspect.isgeneratorfunction(hook.function):
        raise ValueError(f"its {name} yields, so mark it with hookimpl(wrapper=True)")


def _manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("rsihub")
    manager.add_hookspecs(hookspecs)
    return manager


_reader = cache(_manager)


@cache
def signature(hook: str) -> tuple[Any, Any]:
    """The context type and the result type of `rsihub_<hook>`."""
    hints = get_type_hints(getattr(hookspecs, f"rsihub_{hook}"))
    return hints["ctx"], hints["return"]


def context(hook: str, link: Link, briefing: Briefing, known: dict[str, Candidate]) -> Any:
    """What `rsihub_<hook>` is called with."""
    kind = signature(hook)[0]
    archive = (TrainArchive if issubclass(kind, TrainContext) else Archive)(link, known)
    return kind(link, briefing, archive)
