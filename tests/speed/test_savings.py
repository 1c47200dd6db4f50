"""Reuse and early stop, through the real lifecycle with a simulated runtime."""

from random import Random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.simulation import PAPER, World, decisions, evolve

GATES = [
    {"use": "core.better"},
    {"use": "core.better", "ties": True},
    {"use": "core.better", "margin": 0.1},
    {"use": "core.paired", "confidence": 0.3},
]


def outcome(workspace):
    status = workspace.status()
    scores = [each.score for each in status.candidates if each.status == "accepted"]
    return decisions(workspace), scores, status.champion, status.sealed


@settings(max_examples=4)
@example(seed=0, levels=1, gate_tasks=3, gate=GATES[1], repetitions=1, parallel=1, concurrency=1)
@example(seed=1, levels=10, gate_tasks=3, gate=GATES[2], repetitions=2, parallel=2, concurrency=8)
@given(
    seed=st.integers(0, 10**6),
    levels=st.sampled_from([1, 3, 10]),
    gate_tasks=st.integers(1, 9),
    gate=st.sampled_from(GATES),
    repetitions=st.integers(1, 2),
    parallel=st.integers(1, 2),
    concurrency=st.sampled_from([1, 3, 8]),
)
def test_reuse_and_early_stop_change_no_decision_for_a_deterministic_agent(
    seed, levels, gate_tasks, gate, repetitions, parallel, concurrency
):
    def agent(edits, task):
        # Few levels make ties, and thirds and tenths make sums that depend on their order.
        return Random(f"{seed}/{edits}/{task}").randint(0, levels) / levels

    def run(saving):
        with evolve(
            agent,
            sizes=(2, gate_tasks, 2),
            experiment={"generations": 8, "parallel": parallel, "seed": seed},
            evaluator={"repetitions": repetitions, "concurrency": concurrency, **saving},
            operators={"select": "core.weighted", "gate": gate},
        ) as workspace:
            return outcome(workspace), workspace.status().trials.run

    (saved, fewer), (full, every) = run({}), run(PAPER)
    assert saved == full
    assert fewer < every


@pytest.mark.thorough
def test_hill_climb_keeps_a_noisy_agents_lineage_for_under_half_the_trials():
    world = World(0)
    with evolve(world.agent()) as saved, evolve(world.agent(), evaluator=PAPER) as full:
        assert decisions(saved) == decisions(full)
        assert saved.status().trials.skipped > 0
        assert saved.status().trials.run < full.status().trials.run / 2


def test_gepa_pays_for_no_trial_twice():
    with evolve(lambda edits, task: 0, "gepa", sizes=(3, 2, 1), generations=3) as workspace:
        trials = [(each.tree, each.task) for each in workspace.trials]
        assert workspace.status().trials.reused >= 6
    assert len(trials) == len(set(trials))
