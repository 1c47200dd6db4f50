"""Our own records as JSON, for the ledger and for workers. Recipes have a stricter reader."""

import hashlib
import json
from typing import Any, TypeVar

from cattrs import Converter
from cattrs.preconf.json import make_converter

T = TypeVar("T")


def _encoder(using: Converter) -> json.JSONEncoder:
    def plain(value: object) -> Any:
        if (made := using.unstructure(value)) is value:
            raise TypeError(f"a {type(value).__name__} cannot be stored as JSON")
        return made

    return json.JSONEncoder(sort_keys=True, allow_nan=False, separators=(",", ":"), default=plain)


converter = make_converter(detailed_validation=False)
_full = _encoder(converter)
# For hashes alone, so that a record's new field changes no name that is already stored.
_terse = _encoder(make_converter(omit_if_default=True))


def dumps(value: object) -> str:
    """Canonical JSON, with every field written out: equal values give equal text."""
    return _full.encode(value)


def loads(text: str | bytes, kind: type[T]) -> T:
    return converter.structure(json.loads(text), kind)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest(value: object) -> str:
    return sha256(_terse.encode(value).encode())
