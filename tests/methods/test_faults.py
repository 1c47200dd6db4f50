"""One task that can never be scored, and a record that fails, strand no method."""

from functools import partial

import pytest

from benchmarks import composition
from rsihub import Status
from rsihub.testing import ScriptedModel, prompts

RECORD = """
    import attrs, rsihub

    @attrs.frozen
    class Broken:
        @rsihub.hookimpl
        def rsihub_record(self, ctx):
            if ctx.generation == 1:
                raise RuntimeError("no record")
            return rsihub.Annotations()
"""
SCORE = """read -r trial
case $trial in *'"t2"'*) exit 1;; *'"output": "yes'*) echo 1;; *) echo 0;; esac"""


@pytest.mark.parametrize("method", composition.METHODS)
@pytest.mark.thorough
def test_a_method_goes_on_without_the_task_and_the_record(experiment, method):
    operators = {"mutate": prompts("t1 g1", "t1 t3 g1 g2"), "record": "ops.py:Broken"}
    if method == "modularrsi":
        operators |= {"select": {"modules": {"prompt": ["prompt.md"]}}, "rollout": {"k": 1}}
        operators |= {"validate": "modularrsi.execution"}
    with ScriptedModel(partial(composition.reply, "prompt.md")) as model:
        made = experiment(
            extends=method,
            sizes=(3, 2, 1),
            tasks={"scorer": {"use": "command", "command": ["sh", "-c", SCORE]}},
            evaluator={"retries": 0},
            models=composition.models(model),
            operators=operators,
        )
        made.write("ops.py", RECORD)
        run = made.run(2)

    assert [each.status for each in run.candidates] == [Status.ACCEPTED] * 3
