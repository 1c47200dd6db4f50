import itertools
import json
import shutil
import signal
import threading
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rsihub
from rsihub.builtin.taskcheck.repeats import similar_texts
from rsihub.testing import Fail, ScriptedModel, shell
from rsihub_harbor import TERMINAL_TASKS

LETTER = "Please tell me why the card that I ordered three weeks ago has still not arrived at home"


def rows(**tasks):
    return [
        dict(zip(("id", "split", "input", "expected"), (name, *task), strict=True))
        for name, task in tasks.items()
    ]


def found(result):
    return {(fault.task, fault.kind) for fault in result.faults}


def test_each_planted_fault_of_a_table_is_found_and_left_out_of_the_cleaned_set(experiment):
    def judge(body):
        prompt = json.dumps(body)
        return json.dumps({"reason": "It is Paris.", "agree": "Lyon" not in prompt})

    table = rows(
        sound=("train", "What is 17 + 25?", "42"),
        alike=("gate", "What is 17 - 25?", "-8"),
        held=("sealed", LETTER, "card"),
        copy=("train", f" {LETTER}", "card"),
        near=("gate", f"{LETTER.upper()}, thanks!", "card"),
        public=("train", "Name the largest planet of the solar system.", "Jupiter"),
        never=("train", "Unsolvable", "no"),
        always=("train", "Trivial", "yes"),
        flaky=("train", "Flaky", "yes"),
        crash=("train", "Crashing", "yes"),
        wrong=("train", "The capital of France?", "Lyon"),
    )
    with ScriptedModel(judge) as model:
        made = experiment(
            rows=table,
            tasks={"scorer": {"use": "command", "command": ["sh", "score.sh"]}},
            evaluator={"retries": 0},
            models={"mutator": {"name": "m", "base_url": model.base_url}},
        )
        made.write(
            "score.sh",
            """case "$(cat)" in *Unsolvable*) echo 0;; *Trivial*) echo 1;; *Crashing*) exit 3;;
            *Flaky*) echo 0.$(od -An -N4 -tu4 /dev/urandom | tr -d ' ');;
            *'"output": ""'*|*'"output":""'*) echo 0;; *) echo 1;; esac""",
        )
        made.write("public.csv", "input\nname the largest planet of the Solar System\n")
        done = made.cli(
            *("tasks", "check", "recipe.toml", "--against", "public.csv", "--review"),
            *("--write", "clean.jsonl", "--repeats", 2),
        )

    assert done.returncode == 2, done.stderr
    assert {tuple(line.split()[0:3:2]) for line in done.stdout.splitlines()[:-2]} == {
        ("copy", "duplicate"),
        ("near", "near_duplicate"),
        ("public", "near_duplicate"),
        ("never", "solution_fails"),
        ("always", "nothing_passes"),
        ("flaky", "unstable"),
        ("crash", "broken"),
        ("wrong", "disagreement"),
    }
    assert "disagreement (model-labelled)" in done.stdout
    cleaned = (made.folder / "clean.jsonl").read_text().splitlines()
    assert list(map(json.loads, cleaned)) == table[:3]


@pytest.mark.thorough
def test_each_planted_fault_of_a_container_set_is_found(docker_api, experiment, tmp_path):
    reward = "#!/bin/bash\necho {} >/logs/verifier/reward.txt\n"
    planted = {
        "edit-config": {},
        "count-errors": {"environment/Dockerfile": "FROM python:3.11-slim-bookworm\nRUN false\n"},
        "sum-sales": {"tests/test.sh": reward.format(1), "solution/solve.sh": None},
        "fix-median": {"solution/solve.sh": "#!/bin/bash\n"},
        "order-builds": {"tests/test.sh": reward.format("0.$SRANDOM"), "solution/solve.sh": None},
        "serve-folder": {"tests/test.sh": None},
    }
    for name, files in planted.items():
        copy = shutil.copytree(TERMINAL_TASKS / name, tmp_path / "tasks" / name)
        for path, text in files.items():
            (copy / path).write_text(text) if text else (copy / path).unlink()
    made = experiment(
        tasks={"path": str(tmp_path / "tasks"), "split": {"train": 2, "gate": 2, "sealed": 2}},
        evaluator={"runtime": {"use": "docker", "agent": "outside"}, "retries": 0},
    )

    result = rsihub.check_tasks(made.recipe, repeats=2, write=tmp_path / "clean")

    assert found(result) == {
        ("count-errors", "broken"),
        ("serve-folder", "broken"),
        ("sum-sales", "nothing_passes"),
        ("fix-median", "solution_fails"),
        ("order-builds", "unstable"),
    }
    assert "2 of the tasks had no solution" in result.notes[0]
    assert [each.name for each in (tmp_path / "clean").iterdir()] == ["edit-config"]


def test_a_paraphrase_is_found_by_meaning_and_not_by_text(experiment):
    made = experiment(
        rows=rows(
            held=("sealed", "How can I change my PIN?", "pin"),
            paraphrase=("train", "How do I go about changing my PIN?", "pin"),
            other=("gate", "Which cash machines let me unblock a card abroad?", "pin"),
        )
    )

    assert not rsihub.check_tasks(made.recipe, repeats=0).faults
    assert found(rsihub.check_tasks(made.recipe, repeats=0, meaning=True)) == {
        ("paraphrase", "same_meaning")
    }


def test_a_shared_template_makes_no_near_duplicates(experiment):
    splits = itertools.cycle(rsihub.Split)
    table = {
        f"n{n}": (next(splits), f"{LETTER} {LETTER[::-1]}: is {n} odd?", "x") for n in range(30)
    }

    assert not rsihub.check_tasks(experiment(rows=rows(**table)).recipe, repeats=0).faults


@given(st.lists(st.lists(st.sampled_from("abcde"), min_size=1), max_size=8), st.floats(0.1, 1))
def test_the_text_screen_misses_no_pair(texts, threshold):
    sets = [{*words, *itertools.pairwise(words)} for words in texts]
    pairs = itertools.combinations(enumerate(sets), 2)
    expected = {(j, i) for (i, a), (j, b) in pairs if len(a & b) / len(a | b) >= threshold}

    assert {pair[:2] for pair in similar_texts(list(map(" ".join, texts)), threshold)} == expected


def test_pass_rates_come_from_train_tasks_alone_and_can_thin_them(experiment):
    made = experiment(sizes=(2, 1, 1), files={"prompt.md": "t1 g1 s1"})

    result = rsihub.check_tasks(made.recipe, pass_rates=2, keep=(0, 0.5))

    assert (result.faults, result.pass_rates) == ((), {"t1": 1, "t2": 0})
    assert result.kept == ("t2", "g1", "s1")


def test_a_check_that_reaches_the_budget_reports_what_it_paid_for(experiment):
    with ScriptedModel(['{"reason": "No.", "agree": false}']) as model:
        table = {"name": "m", "base_url": model.base_url, "price": {"input": 1e6, "output": 1e6}}
        made = experiment(sizes=(2, 1, 1), budget={"usd": 1}, models={"mutator": table})
        result = rsihub.check_tasks(made.recipe, review=True, write=made.folder / "clean.jsonl")

    assert [fault.kind for fault in result.faults] == ["disagreement"]
    assert result.usd > 1
    assert "budget reached" in result.stopped
    assert "3 of the tasks got no verdict" in result.notes[0]
    assert not (made.folder / "clean.jsonl").exists()


def test_an_interrupted_check_prints_the_pass_rates_that_it_has(experiment):
    reached = threading.Event()
    agent = """import os, time, urllib.request as web
if input() == "t2":
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    body = b'{"messages": [{"role": "user", "content": "Hello."}]}'
    web.urlopen(web.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key))
    time.sleep(600)
print("yes")"""
    with ScriptedModel(lambda _: reached.set() or "Hello.") as model:
        made = experiment(
            sizes=(2, 1, 1),
            files={"agent.py": agent},
            target={"command": ["python3", "agent.py"], "model": "m"},
            models={"m": {"name": "m", "base_url": model.base_url}},
            evaluator={"concurrency": 1},
        )
        with made.start("tasks", "check", made.recipe, "--pass-rates", "1") as process:
            reached.wait(120)
            process.send_signal(signal.SIGINT)
            printed = process.communicate(timeout=120)[0]

    assert process.returncode == 130
    assert "Pass rates: 1 at 100%" in printed
    assert "fewer than 1 scored trials of the seed: t2" in printed


def test_a_row_that_the_scorer_cannot_use_is_a_fault_and_a_pattern_is_no_answer(experiment):
    table = rows(a=("train", "a", r"\d+"), b=("gate", "b", "("), c=("sealed", "c", "x$"))

    result = rsihub.check_tasks(experiment(rows=table, tasks={"scorer": "regex"}).recipe)

    assert found(result) == {("b", "broken")}


def test_a_scorer_is_tried_on_the_right_answer_that_it_gives(experiment):
    made = experiment(sizes=(1, 1, 1), tasks={"scorer": "s.py:Final"})
    made.write(
        "s.py",
        """
        class Final:
            def right_answer(self, task):
                return f"Final: {task.expected}"

            def score(self, task, output):
                return output == "Final: yes"
        """,
    )

    assert rsihub.check_tasks(made.recipe, repeats=1).kept == ("t1", "g1", "s1")


@pytest.mark.parametrize("path", ["tasks.jsonl", "agent"])
def test_a_set_that_cannot_be_written_again_is_refused_before_it_is_checked(experiment, path):
    made = experiment(tasks={"path": path, "source": "s.py:Own"})
    made.write(
        "s.py",
        """
        import rsihub

        class Own:
            def accepts(self, path): ...
            def read(self, table):
                return [rsihub.Task(id="a", input="a", expected="yes")]
        """,
    )

    with pytest.raises(rsihub.UsageError, match="Leave out --write"):
        rsihub.check_tasks(made.recipe, repeats=0, write=made.folder / "clean.jsonl")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"write": "tasks.jsonl"}, "never overwrites"),
        ({"write": "clean.csv"}, "Name clean.jsonl"),
        ({"against": ["lost.csv"]}, "--against: lost.csv does not exist"),
        ({"keep": (0, 1)}, "--pass-rates"),
        ({"review": True}, "models.mutator"),
        ({"meaning": True, "embedding_model": "agent"}, "Cannot load the embedding model"),
    ],
)
def test_bad_options_are_refused_with_a_remedy(experiment, monkeypatch, options, message):
    monkeypatch.chdir(experiment().folder)

    with pytest.raises(rsihub.UsageError, match=message):
        rsihub.check_tasks("recipe.toml", **options)


@pytest.fixture
def two_sets(experiment):
    made = experiment(
        rows=[{"input": f"t{n}", "expected": "yes"} for n in range(4)],
        tasks={"sealed": "benchmark.csv", "split": {"train": 0.5, "gate": 0.5}},
        operators={"mutate": shell("true")},
    )
    made.write("benchmark.csv", "input,expected,split\nb1,yes,test\nb2,yes,train\nb3,yes,\n")
    return made


def test_another_set_is_sealed_whole_and_no_grant_exposes_it(two_sets):
    benchmark = two_sets.folder / "benchmark.csv"
    two_sets.write("agent/agent.sh", f"grep -q b1 {benchmark} && echo seen || echo yes")
    two_sets.change(target={"read": ["."]})

    tasks, sealed = rsihub.check(two_sets.recipe).tasks, two_sets.run(0).status().sealed

    assert [len(tasks[split]) for split in rsihub.Split] == [2, 2, 3]
    assert [task.id for task in tasks["sealed"]] == ["sealed:1", "sealed:2", "sealed:3"]
    assert (sealed.tasks, sealed.seed) == (3, 1)


def test_a_task_in_both_sets_stops_a_run_and_is_cleaned_from_the_one_evolved_on(two_sets):
    two_sets.write("benchmark.csv", "input,expected\nb1,yes\nt2,yes\n")

    with pytest.raises(rsihub.UsageError, match=r"line 3: .* sealed task at line 3 of .*benchmark"):
        rsihub.check(two_sets.recipe)
    assert rsihub.check_tasks(two_sets.recipe, repeats=0).kept == ("1", "2", "4")


def test_a_check_that_was_stopped_goes_on_and_pays_for_nothing_twice(experiment):
    def script(request):
        return Fail(401) if len(model.requests) == 3 else '{"agree": true}'

    with ScriptedModel(script) as model:
        made = experiment(
            sizes=(3, 1, 1),
            evaluator={"concurrency": 1},
            budget={"trials": 4},
            models={"mutator": {"name": "m", "base_url": model.base_url}},
        )
        check = partial(rsihub.check_tasks, made.recipe, review=True, pass_rates=2)
        assert "401" in check().stopped
        assert "budget" in check().stopped
        made.change(budget={"trials": 6})
        result = check()

    assert (result.stopped, len(result.pass_rates), len(model.requests)) == (None, 3, 5 + 1)
    assert not (made.folder / "runs").exists()
