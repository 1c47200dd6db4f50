import json
import re
import shutil
import sqlite3
import zlib
from contextlib import closing

import pytest

import rsihub
from rsihub.archive.ledger import Row
from rsihub.base import codec
from rsihub.testing import Experiment, ScriptedModel, prompts


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """c1 is the champion, with one gate task of two; c2 ties with it and is rejected."""
    made = Experiment(
        tmp_path_factory.mktemp("finished"),
        sizes=(1, 2, 1),
        evaluator={"early_stop": False},
        operators={"mutate": prompts("g1", "g2")},
    )
    made.run(2)
    return made.folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "project") / "workspace"


class Forger:
    """Edits a ledger as someone would who knows the format: every hash comes out right."""

    def __init__(self, folder):
        self.folder = folder
        self.db = sqlite3.connect(folder / "ledger.sqlite")
        rows = self.db.execute("SELECT * FROM events ORDER BY seq")
        self.rows = [(Row(*row[:5]), json.loads(row[4])) for row in rows]

    def find(self, kind, **fields):
        (body,) = (b for row, b in self.rows if row.kind == kind and fields.items() <= b.items())
        return body

    def edit_artifact(self, event, field, **changes):
        query = "SELECT content FROM artifacts WHERE hash = ?"
        stored = zlib.decompress(self.db.execute(query, (event[field],)).fetchone()[0])
        content = codec.dumps(json.loads(stored) | changes).encode()
        event[field] = codec.sha256(content)
        row = (event[field], zlib.compress(content))
        self.db.execute("INSERT OR IGNORE INTO artifacts VALUES (?, ?)", row)

    def give_c1_a_perfect_score(self):
        trial = self.find("Tried", candidate="c1", task="g2")
        finished = self.find("Finished", candidate="c1")
        trial["score"] = finished["score"] = 1.0
        self.find("Evaluated", candidate="c1", split="gate")["score"] = 1.0
        self.edit_artifact(finished, "view", score=1.0)
        return trial

    def save(self):
        head = ""
        with closing(self.db), self.db:
            self.db.execute("DELETE FROM events")
            for row, body in self.rows:
                row = row._replace(body=codec.dumps(body))
                head = row.chained_to(head)
                self.db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", (*row, head))
        (self.folder / "ledger.head").write_text(head, encoding="utf-8")
        return rsihub.open(self.folder)


def test_an_honest_run_verifies_and_replays_and_is_left_as_it_was(folder, experiment):
    before = (folder / "ledger.sqlite").read_bytes()
    result = experiment().cli("verify", folder, "--replay", "--json")

    audit = json.loads(result.stdout)
    assert (result.returncode, audit["rescored"]) == (0, audit["trials"])
    assert (audit["replay"]["trials"], audit["replay"]["differing"]) == (8, [])
    assert (folder / "ledger.sqlite").read_bytes() == before


def test_a_forged_trial_score_is_caught_although_every_hash_and_total_fits(folder):
    forger = Forger(folder)
    forger.give_c1_a_perfect_score()

    (problem,) = forger.save().verify().problems
    assert "g2 has the score 1, but its stored answer scores 0" in problem


def test_a_forged_answer_is_caught_by_a_replay_and_shows_in_the_head(folder):
    head, forger = rsihub.open(folder).verify().head, Forger(folder)
    trial = forger.give_c1_a_perfect_score()
    for event in (trial, forger.find("Ran", key=trial["answer"])):
        forger.edit_artifact(event, "details", output="yes")
    workspace = forger.save()

    assert workspace.verify().ok
    assert workspace.verify().head != head
    assert workspace.verify(replay=6).problems == ("gate task g2 of c1 scored 1, and now 0",)


def test_a_replay_also_draws_the_trials_of_an_earlier_opening(experiment):
    made = experiment(sizes=(1, 2, 1), operators={"mutate": prompts("g1", "g1 g2")})
    made.run(1)
    run = made.run(2)

    assert run.verify(replay=99).replay.trials == sum(t.split != "train" for t in run.trials) == 10


def test_a_command_scorer_is_run_again_only_with_the_recipe(experiment):
    made = experiment(
        sizes=(1, 2, 1),
        tasks={"scorer": {"use": "command", "command": ["sh", "score.sh"]}},
        operators={"mutate": prompts("g1")},
    )
    made.write("score.sh", """grep -c '"output": "yes' || true""")
    made.run()
    forger = Forger(made.workspace)
    forger.give_c1_a_perfect_score()
    workspace = forger.save()

    assert workspace.verify().rescored == 0
    assert "stored answer scores 0" in workspace.verify(recipe=made.recipe).problems[0]
    made.write("score.sh", "echo 1")
    for refused in (made.run, lambda: workspace.verify(replay=1)):
        with pytest.raises(rsihub.UsageError, match=r"tasks\.scorer was"):
            refused()


def test_a_rejection_turned_into_an_acceptance_is_caught(folder):
    forger = Forger(folder)
    finished = forger.find("Finished", candidate="c2")
    finished["status"] = "accepted"
    forger.edit_artifact(finished, "view", status="accepted")

    assert "c2 is accepted, but not by the gate" in forger.save().verify().problems[0]


def test_a_hidden_opening_of_the_sealed_split_is_caught(folder):
    forger = Forger(folder)
    forger.rows = [each for each in forger.rows if each[0].kind != "Unsealed"]

    assert "no opening" in forger.save().verify().problems[0]


def test_a_ledger_that_lost_its_end_neither_verifies_nor_resumes(folder):
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as ledger, ledger:
        first = "SELECT min(seq) FROM events WHERE candidate = 'c2'"
        ledger.execute(f"DELETE FROM events WHERE seq >= ({first})")

    assert ["cut short" in each for each in rsihub.open(folder).verify().problems] == [True, True]
    with pytest.raises(rsihub.FatalError, match="lost its latest events"):
        rsihub.run(folder.parent / "recipe.toml", folder)


@pytest.mark.parametrize("damage", ["moved", "deleted", "object"])
def test_damage_to_git_is_caught_and_packing_is_not_damage(folder, damage):
    workspace = rsihub.open(folder)
    git = workspace.repository.git
    git("pack-refs", "--all")
    assert workspace.verify().ok
    if damage == "object":
        blob = workspace.repository.files(workspace.tree("c1"))["prompt.md"].sha
        (folder / "candidates.git/objects" / blob[:2] / blob[2:]).unlink()
    else:
        git(
            "update-ref",
            *(("refs/heads/c1", "c2") if damage == "moved" else ("-d", "refs/heads/c1")),
        )

    assert not rsihub.open(folder).verify().ok


def test_a_finished_run_whose_tasks_changed_is_refused_and_not_reported_again(folder):
    tasks = folder.parent / "tasks.jsonl"
    tasks.write_bytes(tasks.read_bytes().replace(b'"yes"', b'"no"', 1))

    with pytest.raises(rsihub.UsageError, match=r"(?s)tasks was .* new --workspace"):
        rsihub.run(folder.parent / "recipe.toml", folder)


def test_with_a_model_a_replay_forgives_noise_but_not_a_lasting_difference(experiment):
    grades = [1] * 12

    def judge(request):
        return re.search(r"GRADE-\w+", str(request))[0] + f": {grades.pop()}"

    with ScriptedModel(judge) as model:
        run = experiment(
            sizes=(1, 11, 1),
            tasks={"scorer": "judge"},
            models={"mutator": {"name": "judge", "base_url": model.base_url}},
        ).run(0)
        grades += [0] * 10 + [0, 0] + [1] * 8
        noisy, changed = run.verify(replay=10), run.verify(replay=10)

    assert (noisy.ok, len(noisy.replay.differing), noisy.replay.cost.calls) == (True, 2, 10)
    assert (changed.ok, len(changed.problems)) == (False, 10)
