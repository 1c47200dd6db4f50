"""Which plugins take part in the call of each operator."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from rsihub.base.codec import digest
from rsihub.recipe.model import Around, Binding, Limits, Plugin
from rsihub.slots.dispatch import NEUTRAL, Hooks, hooks_of
from rsihub.slots.table import SEVERAL


def object_of(plugin: Plugin) -> Any:
    """A file of `plugins` stands for its module, which cannot be sent to another process."""
    return plugin.file.load() if plugin.file and plugin.instance is None else plugin.instance


def bind(plugin: Plugin, slot: str, earlier: Sequence[Binding], limits: Limits) -> Binding:
    repeats = sum(each.name == plugin.name for each in earlier)
    key = f"{slot}-{plugin.name.replace('/', '-')}" + (f"-{repeats + 1}" if repeats else "")
    return Binding(**attrs.asdict(plugin, recurse=False), slot=slot, key=key, limits=limits)


def with_hooks(
    bound: Mapping[str, Sequence[Binding]], named: Sequence[Plugin], files: Sequence[Plugin]
) -> dict[str, tuple[Binding, ...]]:
    """`named` are all plugins whose wrappers count. Raises ValueError for a hook never called."""
    wrapping = list({each.fingerprint: each for each in (*named, *files)}.values())
    operators = {}
    for slot, own in bound.items():
        hooks = {slot, "check", *(["screen"] if slot == "gate" else [])}
        bindings, around = list(own), []
        for place, plugin in enumerate(wrapping):
            plain = hooks & hooks_of(object_of(plugin)).keys() if plugin in files else set()
            wraps = hooks & hooks_of(object_of(plugin), wrappers=True).keys()
            is_unserved = slot in wraps and slot in NEUTRAL and not bindings
            if (slot in plain and (slot in SEVERAL or not bindings)) or is_unserved:
                bindings.append(bind(plugin, slot, bindings, Limits()))
                plain = set()
            if wraps or plain - {"check"}:
                around.append(Around(plugin, place, tuple(sorted(plain - {"check"}))))
        operators[slot] = tuple(_surrounded(each, around) for each in bindings)
        for each in around:
            if not bindings and slot in hooks_of(object_of(each.plugin), wrappers=True):
                raise ValueError(
                    f"{each.plugin.name} has rsihub_{slot}, and this recipe never calls that. "
                    "Remove it"
                )
    return operators


def _surrounded(binding: Binding, around: Sequence[Around]) -> Binding:
    if not around:
        return binding
    fingerprint = digest([binding.fingerprint, *(each.plugin.fingerprint for each in around)])
    return attrs.evolve(binding, around=tuple(around), fingerprint=fingerprint)


def hooks_for(bindings: Sequence[Binding]) -> Hooks:
    """The plugin manager of a process that runs these operators."""
    around: dict[str, dict[str, Any]] = {}
    every = (each for binding in bindings for each in binding.around)
    for each in sorted(every, key=lambda each: each.place):
        plugin, name = object_of(each.plugin), each.plugin.fingerprint
        around.setdefault(name, {}).update({hook: hooks_of(plugin)[hook] for hook in each.first})
        around[f"{name} wraps"] = hooks_of(plugin, wrappers=True)
    return Hooks({each.key: object_of(each) for each in bindings}, around.values())
