"""The trials that early stop saves over a baseline that caches, on simulated noisy agents."""

from statistics import median

from benchmarks.methods import installed_methods
from benchmarks.simulation import World, decisions, evolve
from benchmarks.timing import print_rows
from rsihub.testing import ScriptedModel

CACHES = {"early_stop": False}
WORLDS = 20
WORLDS_FOR_A_METHOD = 3
ADAPTED = {
    # Its own analyzer and checks need an agent that is made of variants.
    "modularrsi": {
        "files": {"notes.md": ""},
        "surface": {"include": ["*.md"]},
        "operators": {
            "select": {"modules": {"prompt": ["prompt.md"], "notes": ["notes.md"]}, "epochs": 1},
            "analyze": "core.failures",
            "validate": [],
        },
    }
}


def spent(method, world, evaluator, **tables):
    """The trials run, how many of them repeat an earlier one, and the decisions."""
    with evolve(world.agent(), method, evaluator=evaluator, **tables) as workspace:
        trials = workspace.trials
        distinct = {(trial.tree, trial.task, trial.repetition) for trial in trials}
        return workspace.status().trials.run, len(trials) - len(distinct), decisions(workspace)


def saving(method, worlds, **tables):
    ours, theirs = (
        [spent(method, World(seed), evaluator, **tables) for seed in range(worlds)]
        for evaluator in ({}, CACHES)
    )
    pairs = list(zip(ours, theirs, strict=True))
    return (
        f"{median(full[0] / cut[0] for cut, full in pairs):.2f}x fewer "
        f"({median(each[0] for each in ours):,.0f} for {median(each[0] for each in theirs):,.0f}); "
        f"{sum(each[1] for each in ours)} paid twice; "
        f"same decisions in {sum(cut[2] == full[2] for cut, full in pairs)} of {worlds}"
    )


def rows():
    yield "trials, `hill_climb`", saving("hill_climb", WORLDS)
    with ScriptedModel(['{"issue": "An answer for any analyzer."}']) as model:
        models = {"mutator": {"name": "scripted", "base_url": model.base_url}}
        for method in sorted(set(installed_methods()) - {"hill_climb", "sieve"}):  # It has no gate.
            tables = {"models": models, **ADAPTED.get(method, {})}
            yield f"trials, `{method}`", saving(method, WORLDS_FOR_A_METHOD, **tables)


def main():
    print_rows(rows)
