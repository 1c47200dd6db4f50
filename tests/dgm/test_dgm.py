import json
import tomllib
from importlib import resources

import attrs
import pytest

from rsihub import Candidate, Reason, Rollout, Status
from rsihub.testing import Say, ScriptedModel, prompts
from rsihub_dgm.operators import Diagnose
from rsihub_dgm.templates import agent
from rsihub_hyperagents.select import ScoreChildProp

ISSUE = json.dumps({"cause": "It is shy.", "issue": "Teach it to agree."})

# Its first edit passes three of the first ten train tasks, its second four, and then it goes mute.
SOLVER = """
    import attrs, rsihub

    @attrs.frozen
    class First:
        @rsihub.hookimpl
        def rsihub_mutate(self, ctx):
            (ctx.workdir / "prompt.md").write_text(" ".join(ctx.task_ids[: ctx.generation + 2]))
            if ctx.generation == 3:
                (ctx.workdir / "agent.sh").write_text("")
            return rsihub.Mutation()
"""


def test_parents_are_drawn_by_score_and_admitted_children():
    recipe = tomllib.loads((resources.files("rsihub_dgm") / "dgm.toml").read_text(encoding="utf-8"))
    settings = recipe["operators"]["select"]
    assert settings.pop("use") == "hyperagents.score_child_prop"
    members = [("A", 0.2, ()), ("B", 0.5, ("A",)), ("C", 0.6, ("A",)), ("D", 0.7, ("C",))]
    admitted = [
        Candidate(id=name, generation=0, score=score, parents=parents, status=Status.ACCEPTED)
        for name, score, parents in members
    ]
    failed = Candidate(id="E", generation=0, parents=("B",), status=Status.CLOSED)

    assert ScoreChildProp(**settings).probabilities(admitted, [*admitted, failed]) == pytest.approx(
        [0.008971, 0.283747, 0.207435, 0.499847], abs=1e-6
    )


def test_stages_stop_a_weak_child_unscaled_and_a_mute_one_is_not_admitted(experiment):
    made = experiment(
        extends="dgm",
        sizes=(70, 1, 1),
        surface={"include": ["*"]},
        operators={"rollout": {"size": 1}, "analyze": [], "mutate": "ops.py:First"},
    )
    made.write("ops.py", SOLVER)
    run = made.run(3)
    three, four, mute = run.candidates[1:]

    assert (three.status, three.staged_score) == (Status.ACCEPTED, pytest.approx(0.3))
    assert (run.show("c2").annotations["stage"], four.staged_score) == (2, pytest.approx(4 / 60))
    assert mute.reason is Reason.INVALID


def test_the_last_stage_asks_for_the_second_best_complete_score(experiment):
    half, whole = "t1 t2 g1 g2 g3", "t1 t2 t3 t4 g1 g2 g3"
    operators = {"analyze": [], "mutate": prompts(half, whole, f"{half} g4", f"{half} t3")}
    run = experiment(extends="dgm", operators=operators).run(4)

    assert [each.score for each in run.candidates] == [0, 0.75, 0.75, None, 0.75]


def test_keep_better_admits_a_child_within_a_tenth_of_the_seed(experiment):
    def solved(count):
        return " ".join(f"g{n + 1}" for n in range(count))

    run = experiment(
        files={"prompt.md": solved(10)},
        sizes=(1, 20, 1),
        operators={"mutate": prompts(solved(9), solved(7), solved(8)), "gate": "dgm.keep_better"},
    ).run(3)

    assert [each.status for each in run.candidates[1:]] == ["accepted", "rejected", "accepted"]


def models(model):
    return {"solver": {"name": "scripted", "base_url": model.base_url}}


def test_the_agent_implements_the_diagnosis_in_its_own_files(experiment):
    diagnoses = ["no JSON", ISSUE, *['{"issue": 3}'] * 4]

    def reply(body):
        first, last = body["messages"][0]["content"], body["messages"][-1]["content"]
        if "tools" not in body:
            return diagnoses.pop(0)
        if "Teach it to agree." in last:
            return Say(tool_calls=[("shell", {"command": "echo Agree. >> prompts/system.md"})])
        return "yes" if "Agree." in first else "no"

    with ScriptedModel(reply) as model:
        made = experiment(
            extends="dgm",
            sizes=(2, 1, 1),
            target={"command": list(agent.command), "model": "solver"},
            surface={"include": list(agent.include)},
            models=models(model),
            operators={"analyze": {"chance": 0}},
        )
        for path, data in agent.files().items():
            made.write(f"agent/{path}", data.decode())
        made.change(operators={"select": {"steepness": 500}})
        run = made.run(3)
    asked = next(r["messages"][0]["content"] for r in model.requests if "tools" not in r)

    assert run.show("c1").changed == ("prompts/system.md",)
    assert [each.reason for each in run.candidates[1:]] == [None, Reason.MALFORMED, Reason.SKIPPED]
    assert (run.champion.id, run.status().sealed.champion) == ("c1", 1)
    assert "def system_message" in asked
    assert "did not solve this task" in asked
    editing = next(r["messages"] for r in model.requests if "Teach it" in str(r["messages"][1:]))
    assert editing[0]["content"].startswith("You are a programmer")


@pytest.mark.parametrize(
    ("script", "focuses"),
    [
        ("echo no", {"task"}),
        ("echo 'maximum context length exceeded' >&2", {"empty", "overflow", "task"}),
    ],
)
@pytest.mark.thorough
def test_a_general_focus_is_drawn_only_if_the_trials_show_its_fault(experiment, script, focuses):
    with ScriptedModel([ISSUE]) as model:
        run = experiment(
            files={"agent.sh": script},
            sizes=(1, 1, 1),
            target={"model": "solver"},
            models=models(model),
            operators={"analyze": "dgm.diagnose", "mutate": prompts("same")},
        ).run(25)

    steps = (run.show(each.id).steps[2] for each in run.candidates[1:])
    assert {step.result["data"]["focus"] for step in steps} == focuses


def test_variance_is_shown_with_a_run_of_each_kind(experiment):
    with ScriptedModel([ISSUE]) as model:
        operators = {"analyze": "dgm.diagnose", "mutate": prompts("same")}
        made = experiment(sizes=(1, 1, 1), models={"mutator": models(model)["solver"]})
        made.change(operators=operators)
        with made.context("analyze") as ctx:
            [failed] = ctx.rollout.trials
            ctx.rollout = Rollout((*[failed] * 3, attrs.evolve(failed, score=1.0)))
            assert Diagnose(chance=1).rsihub_analyze(ctx).data == {"focus": "variance"}

    asked = model.requests[0]["messages"][0]["content"]
    assert all(words in asked for words in ("vary from run to run", "score 0", "score 1"))
