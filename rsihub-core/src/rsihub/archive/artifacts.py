"""The shapes of the artifacts that events point at."""

from collections.abc import Mapping

import attrs

from rsihub.base.records import Data


@attrs.frozen(kw_only=True)
class Snapshot:
    """A recipe as it was validated."""

    document: Data
    operators: Mapping[str, str]
    """By binding key, a hash of the operator's settings and of the files that they name."""
    sources: Mapping[str, str] = attrs.field(factory=dict)
    """The text of each operator file beside the recipe."""
    versions: Mapping[str, str]
    """Of Python and of each distribution that the recipe uses."""


@attrs.frozen(kw_only=True)
class Contract:
    """Everything that a candidate's scores stand on."""

    candidate: str
    commit: str
    tree: str
    parents: tuple[str, ...]
    """Their commits."""
    recipe: str
    """The `Snapshot`, which holds the versions."""
    conditions: str
    """A hash of tasks, split, scorer, runtime, repetitions, time limit, model and target."""
    retries: int
    sandbox: str


@attrs.frozen(kw_only=True)
class TrialDetails:
    output: str
    feedback: str
    """As stored, the runtime's words. `Ledger.details` puts the scorer's in their place."""
    stderr: str = ""
    written: Mapping[str, str] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class StateChange:
    """To the top-level keys of an operator's state, so that the ledger grows linearly."""

    set: Data = attrs.field(factory=dict)
    removed: tuple[str, ...] = ()
