"""What an operator's result must satisfy beyond its type."""

from collections.abc import Container, Iterable
from pathlib import PurePosixPath

import attrs

from rsihub.archive.artifacts import Contract
from rsihub.archive.events import Finished
from rsihub.archive.history import History
from rsihub.base.codec import dumps
from rsihub.base.records import Data, Split, Status
from rsihub.base.surface import Surface
from rsihub.search.draft import Draft
from rsihub.search.workers.protocol import BadResult
from rsihub.slots.results import (
    Annotations,
    Evidence,
    Mutation,
    Nomination,
    Reflection,
    Selection,
    Verdict,
)
from rsihub.slots.views import Candidate, StoredRollout

_MAX_PLAN_CHARACTERS = 2000
_MAX_KEPT_BYTES = 1_000_000
"""For what every later operator is sent: a summary, annotations, lessons."""

_CERTIFIED = {
    *(field.name for kind in (Candidate, Finished, Contract) for field in attrs.fields(kind)),
    *("champion", "contract", "cost", "usd", "sealed", "standing"),
} - {"summary", "changed", "explanation", "lessons"}


def uncertified(annotations: Data) -> Data:
    """Without the keys that could pass for something that the core has certified."""
    return {
        key: value for key, value in annotations.items() if key.strip().casefold() not in _CERTIFIED
    }


def require_sound(
    result: object, history: History, gate_tasks: Container[str], draft: Draft
) -> None:
    """Raises BadResult."""
    match result:
        case Selection():
            _require_selection(result, history, draft)
            _require(
                all(each in gate_tasks for each in result.probe), "its probe names an unknown task"
            )
        case Nomination():
            _require_accepted(result.candidate, history, draft)
        case StoredRollout():
            _require_train(result.trials, history)
        case Evidence():
            _require_patterns(result.within)
            _require_known(result.history, history, draft)
            for name in result.files:
                path = PurePosixPath(name)
                _require(
                    bool(path.parts) and not {"/", "//", ".."} & set(path.parts),
                    f"{name!r} is not a relative path",
                )
        case Mutation():
            _require_patterns(result.within)
            _require_small(result.summary)
        case Verdict(action="stage"):
            _require(
                bool(result.trials) and 0 <= result.scale <= 1,
                "a stage needs trials, and a scale from 0 to 1",
            )
            _require_train(result.trials, history, draft.view.tree)
        case Annotations() | Reflection():
            _require_known(set(result.retire) - {draft.id}, history, draft)
            if result.nominate is not None:
                _require_accepted(result.nominate, history, draft)
            _require_small(result.values if isinstance(result, Annotations) else result.lessons)


def _require(condition: bool, complaint: str) -> None:
    if not condition:
        raise BadResult(complaint)


def _require_selection(selection: Selection, history: History, draft: Draft) -> None:
    parents = selection.parents
    _require(0 < len(parents) == len(set(parents)), "it must choose distinct parents, at least one")
    for parent in parents:
        _require(
            history.is_eligible(parent, draft.visible), f"{parent!r} is not an eligible parent"
        )
    size = sum(len(key) + len(value) for key, value in selection.plan.items())
    _require(size <= _MAX_PLAN_CHARACTERS, f"its plan is over {_MAX_PLAN_CHARACTERS} characters")


def _require_train(trials: Iterable[str], history: History, tree: str | None = None) -> None:
    for trial_id in trials:
        trial = history.recorded.get(trial_id)
        if trial is None or trial.split is not Split.TRAIN:
            raise BadResult(f"the core ran no train trial {trial_id!r}")
        _require(tree in (None, trial.tree), "it gave trials of another candidate's files")


def _require_known(candidates: Iterable[str], history: History, draft: Draft) -> None:
    for name in candidates:
        finished = history.finished.get(name)
        _require(bool(finished and finished.generation < draft.visible), f"there is no {name!r}")


def _require_accepted(name: str, history: History, draft: Draft) -> None:
    _require_known({name} - {draft.id}, history, draft)
    status = draft.view.status if name == draft.id else history.finished[name].status
    _require(status is Status.ACCEPTED, f"{name} cannot be nominated, as it is {status}")


def _require_patterns(patterns: tuple[str, ...]) -> None:
    try:
        Surface(include=patterns)
    except ValueError as error:
        raise BadResult(str(error)) from None


def _require_small(value: object) -> None:
    _require(len(dumps(value)) <= _MAX_KEPT_BYTES, f"its result is over {_MAX_KEPT_BYTES:,} bytes")
