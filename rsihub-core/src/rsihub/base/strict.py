"""Turning untrusted plain data into records, with no coercion and with errors that say where."""

import math
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from types import GenericAlias, NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
from cattrs import Converter
from cattrs.cols import list_structure_factory
from cattrs.errors import (
    ClassValidationError,
    ForbiddenExtraKeysError,
    IterableValidationError,
)
from cattrs.gen import make_dict_structure_fn, override

from rsihub.base.text import suggestion

T = TypeVar("T")

_NAMES = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


def expect(value: Any, *kinds: type) -> Any:
    """`value`, if it is of one of the plain `kinds`. A whole number also passes as a float."""
    if type(value) is float and not math.isfinite(value):
        raise ValueError(f"must be a finite number, not {value}")
    if type(value) in kinds or (type(value) is int and float in kinds):
        return value
    wanted = " or ".join(_NAMES.get(kind, kind.__name__) for kind in kinds if kind is not NoneType)
    raise ValueError(f"must be {wanted}, not {value!r:.60}")


def _choose(value: Any, options: Mapping[Any, Any]) -> Any:
    for spelling, option in options.items():
        if type(value) is type(spelling) and value == spelling:
            return option
    raise ValueError(f"cannot be {value!r:.60}. {suggestion(str(value), map(str, options))}")


def _is_plain_union(kind: Any) -> bool:
    plain = {str, int, float, bool, NoneType}
    return get_origin(kind) in (Union, UnionType) and set(get_args(kind)) <= plain


def _is_table(kind: Any) -> bool:
    return get_origin(kind) in (dict, Mapping)


def _is_literal(kind: Any) -> bool:
    return get_origin(kind) is Literal


def settings_of(kind: type) -> "list[attrs.Attribute[Any]]":
    """The fields of an attrs class that its table may set."""
    return [each for each in attrs.fields(kind) if each.init and not each.metadata.get("internal")]


def make_converter() -> Converter:
    converter = Converter(forbid_extra_keys=True)

    def guarded(container: type) -> Callable[[Any], Callable[[Any, Any], Any]]:
        def factory(kind: Any) -> Callable[[Any, Any], Any]:
            structure = unguarded(kind, container)
            return lambda value, _: structure(expect(value, container), kind)

        return factory

    def unguarded(kind: Any, container: type) -> Callable[[Any, Any], Any]:
        if attrs.has(kind):
            attrs.resolve_types(kind)
            hidden = {each.name for each in attrs.fields(kind)}
            hidden -= {each.name for each in settings_of(kind)}
            omitted: dict[str, Any] = {name: override(omit=True) for name in hidden}
            return make_dict_structure_fn(kind, converter, **omitted)
        if container is dict:
            return converter.gen_structure_mapping(kind)
        as_list: Any = GenericAlias(list, get_args(kind)[:1])
        items = list_structure_factory(as_list, converter)
        return lambda value, _: get_origin(kind)(items(value, _))

    def is_sequence(kind: Any) -> bool:
        origin = get_origin(kind)
        return origin in (list, frozenset) or (origin is tuple and get_args(kind)[-1] is ...)

    converter.register_structure_hook_factory(attrs.has, guarded(dict))
    converter.register_structure_hook_factory(is_sequence, guarded(list))
    converter.register_structure_hook_factory(_is_table, guarded(dict))
    converter.register_structure_hook_func(
        _is_plain_union, lambda value, kind: expect(value, *get_args(kind))
    )
    converter.register_structure_hook_func(
        _is_literal,
        lambda value, kind: _choose(value, {option: option for option in get_args(kind)}),
    )

    def scalar(value: Any, kind: Any) -> Any:
        if issubclass(kind, Enum):
            return _choose(value, {member.value: member for member in kind})
        return kind(expect(value, kind))

    for kind in (str, int, float, bool, Enum):
        converter.register_structure_hook(kind, scalar)
    return converter


def declared(plugin: object, kind: type[T]) -> T:
    """The attributes of `plugin` that the attrs class `kind` names. Raises ValueError."""
    found = {}
    for field in attrs.fields(kind):  # type: ignore[arg-type]
        found[field.name] = value = getattr(plugin, field.name, field.default)
        if not isinstance(
            value, (tuple, list, frozenset, set) if field.default == () else type(field.default)
        ):
            raise ValueError(
                f"its `{field.name}` must be like {field.default!r}, not {value!r:.60}"
            )
    return kind(**found)


def problems(error: BaseException, place: str) -> Iterator[str]:
    """A sentence for each fault that structuring the value at `place` raised."""
    if isinstance(error, ClassValidationError | IterableValidationError):
        located, general = error.group_exceptions()
        for cause, note in located:
            name = note.name if hasattr(note, "name") else note.index
            if isinstance(cause, KeyError):
                yield f'{place} needs the key "{name}".'
            else:
                yield from problems(
                    cause, f"{place}[{name}]" if type(name) is int else f"{place}.{name}"
                )
        for cause in general:
            yield from problems(cause, place)
    elif isinstance(error, ForbiddenExtraKeysError):
        known = [each.name for each in settings_of(error.cl)]
        for key in sorted(error.extra_fields):
            yield f'{place} has no option "{key}". {suggestion(key, known)}'
    else:
        message = str(error.args[0]) if error.args else type(error).__name__
        yield f"{place}: {message}" + ("" if message.endswith((".", "?")) else ".")
