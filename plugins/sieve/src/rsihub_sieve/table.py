"""The table of edits that `report` and the viewer display."""

from collections import Counter
from functools import cache

from rsihub import SearchContext, toolkit
from rsihub_sieve.effects import Effects
from rsihub_sieve.memory import Memory

_NOTE = (
    "Each effect is what the champion gains by having that edit, in points, with a 95% interval. "
    "These are the search's own estimates, from the trials that chose the champion. The proof "
    "is the sealed verdict."
)
_MOST_ROWS = 200
_Z_95 = 1.96


def publish(ctx: SearchContext, memory: Memory, effects: Effects) -> None:
    """The kept edits first, and then the others, each by their effect."""
    trials: Counter[int] = Counter()
    for tree, count in Counter(
        tree for tree, _, score in memory.trials if score is not None
    ).items():
        trials.update(dict.fromkeys(memory.contents[tree], count))
    means, deviations = (100 * each for each in effects.within(memory.kept))
    fates = _fates_of_the_kept(ctx, memory)

    def row(edit: int) -> dict[str, str | float]:
        made, mean, margin = ctx.archive[memory.edits[edit]], means[edit], _Z_95 * deviations[edit]
        return {
            "edit": made.id,
            "fate": fates.get(edit, "left out"),
            "effect": _rounded(mean),
            "low": _rounded(mean - margin),
            "high": _rounded(mean + margin),
            "trials": trials[edit],
            "change": toolkit.clip(
                " ".join((made.summary or ", ".join(made.changed)).split()), 200
            ),
        }

    order = sorted(trials, key=lambda it: (fates.get(it) != "kept", -means[it].round(1), it))
    if order:
        ctx.publish("edits", [row(edit) for edit in order[:_MOST_ROWS]], _NOTE)


def _fates_of_the_kept(ctx: SearchContext, memory: Memory) -> dict[int, str]:
    """The champion may be made of one edit and another that removes or rewrites all its lines."""

    @cache
    def lines(candidate: str, path: str) -> set[bytes]:
        content = ctx.archive.files(ctx.archive[candidate]).get(path, b"")
        return set(filter(bytes.strip, content.splitlines()))

    def is_superseded(edit: int) -> bool:
        made = ctx.archive[memory.edits[edit]]
        added = {path: lines(made.id, path) - lines(made.parents[0], path) for path in made.changed}
        remains = any(added[path] & lines(memory.champion, path) for path in added)
        return any(added.values()) and not remains

    return {edit: "superseded" if is_superseded(edit) else "kept" for edit in memory.kept}


def _rounded(points: float) -> float:
    return round(float(points), 1) + 0.0  # Never -0.
