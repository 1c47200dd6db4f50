import json
import shutil
from xml.etree import ElementTree

import pytest

import rsihub
from rsihub.testing import Say, ScriptedModel
from rsihub.testing.experiment import prompts, shell
from tests.evidence.test_sequential import with_spare_rows

ALL = " ".join(f"q{number}" for number in range(14))


@pytest.fixture
def project(experiment):
    made = experiment(
        rows=[{"input": word, "expected": "yes"} for word in ALL.split()],
        tasks={"split": {"train": 1, "gate": 1, "sealed": 12}},
        operators={"mutate": prompts("nothing")},
    )
    command = json.dumps(prompts(ALL)["command"])
    made.write("good.toml", f'extends = "recipe.toml"\noperators.mutate.command = {command}')
    return made


def test_recipes_run_over_seeds_on_one_split_and_are_stored(project):
    command = ("compare", "recipe.toml", "good.toml", "--seeds", 2, "-o", "out", "--json")
    done, out = project.cli(*command), project.folder / "out"
    result = rsihub.open_comparison(out)

    assert json.loads(done.stdout) == json.loads((out / "comparison.json").read_bytes())
    assert [(m.name, m.runs, m.gain.mean, m.gain.verdict) for m in result.methods] == [
        ("recipe", 2, 0, "inconclusive"),
        ("good", 2, 1, "improved"),
    ]
    assert [(d.method, d.gain.verdict) for d in result.differences] == [("good", "improved")]
    assert len(ElementTree.parse(out / "comparison.svg").findall("{*}circle")) == 4
    assert project.cli(*command).stdout == done.stdout
    assert "name its recipes" in project.cli("compare", "out", "--seeds", 3).stderr

    folders = [out / run.workspace for run in result.runs]
    assert rsihub.compare(*folders).methods == result.methods
    assert rsihub.evaluate(folders[-1]).mean == 1
    shutil.copytree(folders[0], project.folder / "copy")
    with pytest.raises(rsihub.UsageError, match="pass for independent runs"):
        rsihub.compare(*folders, project.folder / "copy")
    project.change(experiment={"seed": 5})
    with pytest.raises(rsihub.UsageError, match=r"tasks\.split was"):
        rsihub.compare(*folders, project.run().folder)

    project.change(experiment={"seed": 0}, operators={"gate": "core.complete"})
    assert "was run with another recipe" in project.cli(*command).stderr


def test_a_sweep_shares_one_concurrency_limit_and_one_budget(experiment):
    call = "import os, urllib.request as u; u.urlopen(u.Request(os.environ['OPENAI_BASE_URL'] + "
    call += "'/chat/completions', b'{\"messages\": []}', {'Content-Type': 'application/json', "
    call += "'Authorization': 'Bearer ' + os.environ['OPENAI_API_KEY']})).read()"
    with ScriptedModel([Say("no", delay_s=0.15)]) as model:
        project = experiment(
            sizes=(2, 2, 1),
            experiment={"generations": 5},
            target={"command": ["python3", "-S", "-c", call], "model": "solver"},
            models={"solver": {"name": "m", "base_url": model.base_url}},
            evaluator={"concurrency": 2},
            operators={"rollout": "core.train", "mutate": shell("echo x >> prompt.md")},
            compare={
                "seeds": [7],
                "budget": {"trials": 17, "search_trials": 15},
                "sweep": {"operators": {"rollout": {"size": [1, 2]}}},
            },
        )
        result = rsihub.compare(project.recipe)
        with pytest.raises(rsihub.UsageError, match=r"Raise compare\.budget\.trials"):
            rsihub.compare(project.recipe, seeds=[7, 8])

    assert [each.name for each in result.methods] == ["rollout.size=1", "rollout.size=2"]
    assert (result.complete, result.budget) == (True, {"trials": 8, "search_trials": 7})
    assert 8 < len(model.requests) <= 17
    assert model.most_at_once == 2
    assert result.differences[0].gain.interval == (-1, 1)


def test_a_failed_run_stops_no_other_and_is_named(experiment):
    project = experiment(
        sizes=(1, 1, 1),
        experiment={"generations": 5},
        compare={"seeds": 1, "sweep": {"operators.mutate": [shell("exit 3"), shell("true")]}},
    )
    done = project.cli("compare", project.recipe)
    result = rsihub.open_comparison(project.folder / "runs" / "recipe-comparison")

    assert (done.returncode, len(result.methods)) == (1, 1)
    assert "5 candidates in a row failed" in result.runs[0].problem
    assert "is left out, which may flatter its method" in done.stdout


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"sweep": {"evaluator.repetitions": [1, 2]}}, "repetitions was 1 and is now 2"),
        ({"sweep": {"budget.trials": [50, 60]}}, "budget was"),
        ({"sweep": {"operators.gate": "core.better"}}, "must be a list"),
        ({"seeds": [1, 1]}, "distinct numbers"),
        ({"seed": 3}, 'Did you mean "seeds"'),
        ({"recipes": ["good.toml", "good.toml"]}, "two methods are named"),
        ({"seeds": 900, "recipes": ["good.toml", "hill_climb"]}, "over the limit"),
    ],
)
def test_an_unfair_or_malformed_comparison_is_refused_before_it_runs(project, table, message):
    project.change(compare=table)
    with pytest.raises(rsihub.UsageError, match=message):
        rsihub.compare(project.recipe)

    assert not (project.folder / "runs").exists()


def test_finished_runs_are_paired_by_task_whatever_the_order_of_the_rows(experiment):
    def finished(order, seed):
        rows = [{"id": n, "input": n, "expected": "yes", "split": n} for n in ("train", "gate")]
        rows += [{"id": n, "input": n, "expected": "yes", "split": "sealed"} for n in order]
        operators = {"mutate": prompts("gate a")}
        return experiment(rows=rows, experiment={"seed": seed}, operators=operators).run().folder

    runs = [finished("abcd", 1), finished("dcba", 2)]
    (method,) = rsihub.compare(*runs).methods

    assert method.gain.interval == pytest.approx(rsihub.report(runs[0]).sealed.interval)


def test_each_run_takes_the_whole_sealed_split_and_no_more(experiment):
    made = with_spare_rows(experiment)
    result = rsihub.compare(made.recipe, seeds=[1])
    fixed = made.folder / "runs/recipe-comparison" / result.runs[0].workspace

    assert sum(trial.split == "sealed" for trial in rsihub.open(fixed).trials) == 2 * 6

    mixed = rsihub.compare(fixed, made.run().folder)
    assert mixed.tasks == 6
    assert any("Not every run scored" in note for note in mixed.sections()[0].notes)


def test_finished_runs_that_stopped_at_their_first_look_have_it_in_common(experiment, monkeypatch):
    monkeypatch.setattr("rsihub.measure.sequence._FEWEST_ROWS", 14)  # In place of 60.
    knows_all = " ".join(["g1", *(f"s{number}" for number in range(1, 29))])
    runs = [
        experiment(
            sizes=(1, 1, 28), experiment={"seed": seed}, operators={"mutate": prompts(knows_all)}
        ).run(1)
        for seed in (1, 2)
    ]
    result = rsihub.compare(*(run.folder for run in runs))

    assert (result.tasks, result.unshared) == (14, 0)
