import json

import pytest

import rsihub
from rsihub import templates
from rsihub.observe import Explorer
from rsihub.testing import ScriptedModel
from rsihub.testing.experiment import prompts


@pytest.fixture
def project(experiment):
    return experiment(sizes=(2, 2, 2), operators={"mutate": prompts("t1 g1 s1 x1")})


def table(**inputs):
    rows = ({"id": name, "input": text, "expected": "yes"} for name, text in inputs.items())
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def test_it_leaves_the_lineage_alone_and_completes_the_reports_train_row(project):
    before = project.run().status()
    done = project.cli("evaluate", project.workspace, "--split", "train", "-k", 2, "--json")
    result, run = json.loads(done.stdout), rsihub.open(project.workspace)

    assert (result["agent"], result["scores"]) == ("c1", {"t1": [1, 1], "t2": [0, 0]})
    assert (result["seen"], result["steps"]) == (2, None)
    assert run.status() == before
    assert [each.contribution for each in rsihub.report(run).splits] == pytest.approx([1 / 6] * 3)
    assert rsihub.report(run).whole_gain == pytest.approx(0.5)


def test_every_look_at_a_sealed_task_is_an_opening(project):
    folder = project.folder / "agent"
    with pytest.raises(rsihub.UsageError, match="Name that run with --workspace"):
        rsihub.evaluate(project.recipe, agent=folder, split="sealed")

    rsihub.evaluate(project.recipe, workspace=project.workspace, agent=folder, split="sealed")
    run = project.run()
    assert run.status().sealed.opened == 2

    fresh = project.write("fresh.jsonl", table(a="x1", b="x2"))
    assert rsihub.evaluate(project.workspace, tasks=fresh).mean == 0.5
    assert run.status().sealed.opened == 2

    renamed = project.write("renamed.jsonl", table(a="x1", b=" s2 "))
    for _ in range(2):
        assert rsihub.evaluate(project.workspace, tasks=renamed).sealed == 1
    assert run.status().sealed.opened == 3
    assert run.verify().ok


def test_another_model_k_times_gives_both_pass_rates_and_pays_once(experiment):
    replies = {"g1": ["yes"] * 3, "g2": ["no", "yes", "no"], "g3": ["no"] * 3}
    files = {name: data.decode() for name, data in templates.prompt.files().items()}
    with ScriptedModel(lambda body: replies[body["messages"][-1]["content"]].pop()) as model:
        project = experiment(
            sizes=(1, 3, 1),
            files=files | {"examples.jsonl": '{"input": "a", "output": "b"}'},
            target={"command": ["python3", "agent.py"], "model": "small"},
            models={n: {"name": f"{n}-1", "base_url": model.base_url} for n in ("small", "large")},
        )
        rsihub.evaluate(project.recipe, model="large", k=2)
        result = rsihub.evaluate(project.recipe, model="large", k=3)

    assert [request["model"] for request in model.requests] == ["large-1"] * 9
    assert (result.mean, result.pass_at_k, result.pass_all_k) == pytest.approx(
        (4 / 9, 2 / 3, 1 / 3)
    )
    assert (result.model, result.steps, result.cost.calls) == ("large-1", 1, 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be from 1"),
        ({"split": "gate", "tasks": "x.csv"}, "not both"),
        ({"model": "large"}, r"no \[models.large\]"),
        ({"candidate": "c1"}, "not a workspace"),
        ({"agent": "nowhere"}, "not a folder"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(project, options, message):
    with pytest.raises(rsihub.UsageError, match=message):
        rsihub.evaluate(project.recipe, **options)

    assert not (project.folder / "runs").exists()


def test_a_run_is_shown_its_own_scorers_feedback(project):
    project.write("words.py", "def other(task, output): return output == 'yes\\n', 'Other words.'")
    project.run()
    rsihub.evaluate(project.workspace, split="train")
    project.change(tasks={"scorer": "words.py:other"})
    rsihub.evaluate(project.workspace, split="train")

    with Explorer(project.workspace) as run:
        trials = run.results().of("c1", rsihub.Split.TRAIN).trials
        said = [run.trial_details(trial).feedback for trial in trials]
    assert (len(said), "Other words." in said) == (2, False)
