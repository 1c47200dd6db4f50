"""The most trials that a recipe can run."""

import attrs

from rsihub.base.records import Split
from rsihub.search.preflight import Plan
from rsihub.slots.traits import AsksForTrials, EndsTheSearch

_REPEATED_BY_REPAIRS = ("mutate", "validate", "novelty")


def most_generations(plan: Plan) -> int:
    """A select that ends the search itself may state its length as `most_generations(ctx)`."""
    asked = plan.recipe.experiment.generations
    for select in plan.recipe.operators["select"]:  # A lone evaluation has none.
        if isinstance(select.instance, EndsTheSearch):
            return min(asked, int(select.instance.most_generations(plan.check_context())))
    return asked


def most_trials(plan: Plan) -> int | None:
    """With no reuse and no early stop, and every repair used. None if only money or time bounds it.

    An operator that asks for trials states its most for one call as `most_trials(ctx)`. Without
    that, a rollout counts as the whole train split and any other operator as none. A search states
    its most for each proposal and for the seed, by default both splits. That holds with no cap.
    """
    recipe, ctx = plan.recipe, plan.check_context()
    searches = recipe.operators["search"]
    caps = recipe.budget
    cap = caps.trials_with(sealed=plan.most_sealed_trials())
    if searches and (cap or caps.usd or caps.hours) and recipe.experiment.generations:
        return cap
    reviewed = recipe.operators["validate"] or recipe.operators["novelty"]
    may_repair = reviewed or recipe.experiment.placeholders != ()
    rounds = 1 + (recipe.experiment.repairs if may_repair else 0)
    generation = 0 if searches else plan.trials_on(Split.GATE)
    for binding in recipe.bindings:
        if isinstance(binding.instance, AsksForTrials):
            trials: int = binding.instance.most_trials(ctx)
        elif binding.slot == "search":
            trials = plan.trials_on(Split.TRAIN) + plan.trials_on(Split.GATE)
        else:
            trials = plan.trials_on(Split.TRAIN) if binding.slot == "rollout" else 0
        if binding.slot == "rollout":
            ctx = attrs.evolve(ctx, rollout_trials=trials)
        generation += trials * (rounds if binding.slot in _REPEATED_BY_REPAIRS else 1)
    generations = most_generations(plan)
    sealed = plan.most_sealed_trials() if generations else plan.trials_on(Split.SEALED)
    seed = generation if searches else plan.trials_on(Split.GATE)
    most = seed + generations * generation + sealed
    return min(most, cap or most)


def trials_to_a_first_look(plan: Plan) -> int | None:
    """Where a search is heading. It spends its cap, and the later looks may not be needed."""
    most = most_trials(plan)
    cap = plan.recipe.budget.trials_with(sealed=2 * plan.trials_on(Split.SEALED))
    return min(most, cap) if most and cap else most
