import json
import shutil
from functools import partial
from pathlib import Path
from random import Random

import pytest

import rsihub
from benchmarks import composition, seeds
from benchmarks.composition import Swap
from rsihub import Status
from rsihub.testing import ScriptedModel, shell

EXAMPLE = Path(__file__).parents[2] / "examples" / "mixed.toml"


@pytest.mark.parametrize("swap", Random(0).sample(composition.swaps(), 4), ids="-".join)
@pytest.mark.thorough
def test_a_swapped_slot_runs_or_is_refused_beforehand(swap):
    result = composition.run(swap)
    assert result.outcome != "failed", result.detail


def test_a_mix_that_cannot_work_is_refused_with_the_reason():
    result = composition.run(Swap("gepa", "mutate", "hyperagents.self_edit"))
    assert result.outcome == "refused"
    assert '"meta/agent.py", which the agent lacks' in result.detail


def test_operators_of_three_methods_and_a_command_need_no_model(experiment):
    look = 'cp "$RSIHUB_EVIDENCE/analysis.md" prompt.md; (echo; echo g1) >> prompt.md'
    run = experiment(
        operators={
            "select": "hyperagents.score_child_prop",
            "rollout": "gepa.minibatch",
            "analyze": "aevolve.observations",
            "mutate": shell(look),
        }
    ).run(1)

    observed = map(json.loads, run.files("c1")["prompt.md"].splitlines()[1:-1])
    assert [row["success"] for row in observed] == [False] * 3
    assert (run.champion.id, run.status().cost.calls) == ("c1", 0)


def test_the_example_rewrites_a_prompt_from_the_debuggers_findings(tmp_path):
    with ScriptedModel(partial(composition.reply, "prompt.md")) as model:
        tables = {"experiment": {"generations": 1}, "models": composition.models(model)}
        seeds.write_project(tmp_path, "meta_harness", "Answer.", composition.TASKS, **tables)
        run = rsihub.run(shutil.copy(EXAMPLE, tmp_path), tmp_path / "run")

    assert (run.candidates[1].status, run.status().sealed.champion) == (Status.ACCEPTED, 1)
    assert any("Its reports are in" in str(each) for each in model.requests)
