import json
import re
import tarfile
from pathlib import Path

import attrs
import pytest

import rsihub
from rsihub.archive.events import Stepped
from rsihub.archive.layout import FORMAT
from rsihub.testing import ScriptedModel


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_workspace_of_every_format_opens_verifies_and_goes_on(tmp_path, number):
    with tarfile.open(Path(__file__).with_name("formats") / f"{number}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = rsihub.open(tmp_path / "workspace")
    status, audit = workspace.status(), workspace.verify()

    assert [each.status for each in status.candidates[1:]] == ["accepted", "rejected", "closed"]
    assert (status.champion, status.sealed.champion, status.cost.usd) == ("c1", 0.5, 0.06)
    assert (audit.problems, audit.rescored) == ((), status.trials.run)
    assert "+g1 s1 naïve" in workspace.diff()
    assert workspace.show("c3").steps[-1].hook == "record"

    recipe = tmp_path / "recipe.toml"
    with ScriptedModel(["```\ng1 g2\n```"]) as model:
        text = re.sub(r"http://[^\"]*", model.base_url, recipe.read_text(encoding="utf-8"))
        recipe.write_text(text.replace("generations = 3", "generations = 4"), encoding="utf-8")
        assert rsihub.run(recipe, workspace.folder).champion.id == "c4"


@pytest.fixture
def released(tmp_path):
    """Written by the last release of format 1: a finished run with its report, and the same run
    interrupted in its second child's evaluation. Its split was not drawn by class."""
    with tarfile.open(Path(__file__).with_name("formats") / "1-interrupted.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == (pytest.approx(old, abs=0.002) if isinstance(old, float) else old)


def test_a_released_workspace_reports_the_same_figures_and_is_not_rewritten(released):
    before = (released / "finished/ledger.sqlite").read_bytes()
    old = json.loads((released / "report.json").read_text(encoding="utf-8"))
    new = json.loads(json.dumps(attrs.asdict(rsihub.report(released / "finished"))))
    del old["sealed"]["tasks_to_settle"]  # It now allows for the opening that there has been.

    assert [key for key in old if not holds(new[key], old[key])] == []
    assert rsihub.open(released / "finished").verify(replay=2).ok
    assert (released / "finished/ledger.sqlite").read_bytes() == before


def test_a_released_run_goes_on_with_its_split_and_pays_for_no_step_or_trial_twice(released):
    head = rsihub.open(released / "workspace").verify().head
    run = rsihub.run(released / "recipe.toml", released / "workspace")

    assert [each.score for each in run.candidates] == [0.25, 0.625, 1]
    assert sum(t.split != "sealed" and not t.regraded for t in run.trials) == 3 * 8 + 2 * 4
    assert [step.hook for step in run.show("c2").steps].count("mutate") == 1
    assert sum(entry.event.hook == "mutate" for entry in run.ledger.entries(Stepped)) == 2
    assert (run.verify().problems, run.ledger.holds(head)) == ((), True)


def test_a_released_run_goes_on_with_todays_grades_of_its_answers(released, monkeypatch):
    async def stricter(self, task, output, ctx):
        return rsihub.Score(0.5 * (output.strip() == task.expected))

    scorer = rsihub.check(released / "recipe.toml").recipe.tasks.scorer.instance
    monkeypatch.setattr(type(scorer), "score", stricter)
    run = rsihub.run(released / "recipe.toml", released / "workspace")

    assert ([each.score for each in run.candidates], run.champion.id) == (
        [1 / 8, 5 / 16, 0.5],
        "c2",
    )
    assert sum(t.split != "sealed" and not t.regraded for t in run.trials) == 3 * 8 + 2 * 4
    assert run.verify().problems == ()


def test_a_replay_does_not_fail_the_scores_of_an_earlier_revision(released, monkeypatch):
    async def stricter(self, task, output, ctx):
        return rsihub.Score(0)

    scorer = rsihub.check(released / "recipe.toml").recipe.tasks.scorer.instance
    monkeypatch.setattr(type(scorer), "score", stricter)
    audit = rsihub.open(released / "finished").verify(replay=8, recipe=released / "recipe.toml")

    assert (audit.problems, audit.replay.differing) == ((), ())
    assert audit.outdated > 0
