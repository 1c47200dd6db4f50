"""What an operator may say of itself beside its hooks."""

from typing import Protocol, runtime_checkable

import attrs

from rsihub.slots.preflight import CheckContext


@attrs.frozen(kw_only=True)
class OperatorTraits:
    """Class variables that an operator may set."""

    provides: tuple[str, ...] = ()
    """Labels. Each operator also provides its own name."""
    needs: tuple[str, ...] = ()
    """`rsihub check` refuses a recipe in which no operator provides one of these labels."""
    per_task_scores: bool = False
    """On a record: see `rsihub_record`."""
    pinned: bool = False
    """A revision in `rsihub step` may neither change nor remove it."""


@runtime_checkable
class AsksForTrials(Protocol):
    def most_trials(self, ctx: CheckContext) -> int:
        """For one call. Without it, a rollout counts as the train split, and others as none."""


@runtime_checkable
class CallsAModel(Protocol):
    """An operator or a scorer whose calls `check --try` forecasts.

    Any setting named `model` or `..._model` must name a `[models]` table, or be None.
    """

    @property
    def model(self) -> str | None:
        """The table that it calls. None stands for `ctx.default_model`."""


@runtime_checkable
class EndsTheSearch(Protocol):
    def most_generations(self, ctx: CheckContext) -> int:
        """On a select that ends the search itself: after how many, at the most."""
