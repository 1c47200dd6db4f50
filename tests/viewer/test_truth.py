"""What the pages say of runs that did not go smoothly, and of every kind of result."""

import signal
import time
from itertools import cycle

import pytest
from click.testing import CliRunner

import rsihub
from benchmarks.container_trials import container_experiment
from rsihub.cli import main
from rsihub.testing import AGENT, Experiment, Say, ScriptedModel, Silence, prompts, shell

CALLER = """
    import json, os, urllib.request
    def post(path, **body):
        request = urllib.request.Request(
            os.environ["OPENAI_BASE_URL"] + path,
            json.dumps(body).encode(),
            {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
        )
        return json.load(urllib.request.urlopen(request))
"""
ASKS = (
    CALLER + '    print(post("/chat/completions", messages=[])["choices"][0]["message"]["content"])'
)
WORDS = " ".join(f"word{number}" for number in range(350))
LONG_ID = "a-task-whose-id-differs-from-another-only-at-its-end"


def with_model(model):
    return {"models": {"m": {"name": "m", "base_url": model.base_url}}, "target": {"model": "m"}}


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments))).output


@pytest.fixture(scope="module")
def mixed(root):
    """c1 gains, crashes on one task and is shaky on one. c2 is stopped early, and c3 closed."""
    agent = """read -r task
        case $task in
          crash) grep -qw boom prompt.md && exit 3;;
          flaky) grep -qw shaky prompt.md && exec python3 -S asks.py;;
        esac
        if grep -qw -- "$task" prompt.md; then echo yes; else echo no; fi"""
    splits = {"train": "t1 t2", "gate": "crash flaky g1 g2 g3 g4", "sealed": "s1 s2"}
    rows = [
        {"id": name, "input": name, "expected": "yes", "split": split}
        for split, names in splits.items()
        for name in names.split()
    ]
    edits = r"""echo boom shaky t1 g1 g2 g3 g4 s1 > prompt.md
        sed -i 's/word3 /third /; s/word340 /late /; 1i A new first line.' words.md
        sed -i 's/old$/new/' line.md; printf end > newline.md; printf 'a\r\n' > crlf.md"""
    files = {"words.md": f"{WORDS}\n", "line.md": f"{'x ' * 5000}old\n", "newline.md": "end\n"}
    answers = cycle(["yes", "no"])
    with ScriptedModel(lambda _: next(answers)) as model:
        made = Experiment(
            root / "mixed",
            rows=[*rows, rows[-1] | {"id": "s2-copy"}, rows[0] | {"id": LONG_ID, "input": "t3"}],
            files={"agent.sh": agent, "asks.py": ASKS, "prompt.md": "crash flaky g1 s2"}
            | {"crlf.md": "a\n", **files},
            surface={"include": ["*.md"]},
            evaluator={"repetitions": 2, "concurrency": 1},
            operators={"mutate": shell(edits, ": > prompt.md", "echo Mended it | tee agent.sh")},
            **with_model(model),
        )
        made.run(3).close()
        rsihub.evaluate(made.workspace, split="train")
    return made


MIXED = "/runs/mixed%2Fworkspace/"


def test_champion_and_seed_stand_side_by_side_on_every_split_as_in_the_report(
    page, address, mixed, shows
):
    report = rsihub.report(mixed.workspace)
    assert [split.lost for split in report.splits] == [(), ("crash", "flaky"), ("s2",)]
    for split in report.splits:
        for show, tasks in (("lost", split.lost), ("won", split.won)):
            page.goto(address.to(f"{MIXED}tasks?split={split.split}&show={show}"))
            assert tuple(page.locator("tbody th").all_text_contents()) == tasks
    page.goto(address.to(MIXED))
    shows("Sealed 50.0% 50.0% ▲1 ▼1", "Gate 50.0% 75.0% ▲3 ▼2", "Train 0.0% 33.3% ▲1 ▼0")
    shows(report.sealed.advice.text, "Each side ran 2 tasks 2 times")

    page.get_by_role("link", name="▲1 ▼0").click()
    shows(LONG_ID)
    page.locator("td a.won").click()
    assert page.locator(".owner").all_text_contents() == ["c0 score 0", "c1 score 1"]


def test_a_lost_cell_opens_the_trial_that_failed_and_a_crash_is_no_wrong_answer(
    page, address, mixed, shows
):
    for task, own in (("flaky", "c1 score 0"), ("crash", "c1 score 0 crashed")):
        page.goto(address.to(f"{MIXED}tasks?q={task}"))
        assert page.locator("td a.lost").inner_text() == {"flaky": "▼0.50", "crash": "▼crash"}[task]
        page.locator("td a.lost").click()
        assert page.locator(".owner").all_text_contents() == ["c0 score 1", own]


def test_a_rejection_names_its_bar_and_a_closure_its_cause(page, address, mixed, shows):
    page.goto(address.to(f"{MIXED}candidates/c2"))
    said = shows("of 6 tasks", "that c1 passes, and may fail them", "and needed more than 75.0%")
    assert "0 won" not in said
    page.goto(address.to(f"{MIXED}candidates/c3"))
    shows("edit not allowed", "What the mutator saidMended it", "broke the rules")
    log = cli("log", mixed.workspace)
    assert "closed (edit not allowed)" in log
    assert "0.750" not in log


def test_a_diff_shows_every_change(page, address, mixed):
    page.goto(address.to(f"{MIXED}candidates/c1"))
    old, new = (page.locator(f".{it} mark").all_text_contents() for it in ("removed", "added"))
    assert {"LF", "old", "word3", "word340"} <= set(old)
    assert {"CRLF", "new", "no newline", "third", "late"} <= set(new)


def test_a_killed_run_is_not_running_hides_sealed_tasks_and_counts_as_the_report(
    page, address, root, shows
):
    agent = f"grep -qw ask prompt.md && exec python3 -S asks.py\n{AGENT}"
    run = "/runs/killed%2Fworkspace/"
    with ScriptedModel([Silence(), "yes"]) as model:
        files = {"agent.sh": agent, "asks.py": ASKS}
        made = Experiment(root / "killed", sizes=(1, 1, 2), files=files, **with_model(model))
        made.change(operators={"mutate": prompts("ask")}, budget={"search_trials": 9})
        with made.start() as process:
            while not model.requests:
                assert process.poll() is None
                time.sleep(0.05)
            process.send_signal(signal.SIGKILL)
        assert "1 proposed: 1 interrupted" in cli("status", made.workspace)
        for path in ("lineage", "candidates/c1"):
            page.goto(address.to(run + path))
            assert "running" not in shows("interrupted")

        one = made.write("one.jsonl", '{"id": "s1", "input": "s1", "expected": "yes"}')
        assert rsihub.evaluate(made.workspace, tasks=one).sealed == 1
        page.goto(address.to(f"{run}tasks?split=sealed"))
        assert "s2" not in shows("stay hidden")
        rsihub.evaluate(made.workspace, split="sealed")
        page.reload()
        assert page.locator("td a").count() == 2
        made.run().close()

    trials = rsihub.report(made.workspace).trials
    page.goto(address.to(run))
    shows(f"Trials {trials.run} No cap", "1 more started but never scored")
    shows(f"Search trials {trials.run + trials.unscored - 2 * 2} of 9")


def test_a_run_that_waits_for_a_person_says_for_what(page, address, root, shows):
    made = Experiment(root / "steps", sizes=(1, 1, 1), operators={"mutate": prompts("g1")})
    rsihub.step(made.recipe, made.workspace)
    page.goto(address.to("/runs/steps%2Fworkspace/"))
    assert "interrupted" not in shows("waiting", "rsihub step --finish")
    assert rsihub.open(made.workspace).status().state == "waiting"

    operators = {"mutate": prompts("g1"), "gate": "core.approve"}
    with Experiment(root / "asks", sizes=(1, 1, 1), operators=operators).start() as process:
        assert any("Waiting for" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
    page.goto(address.to("/runs/asks%2Fworkspace/"))
    assert "interrupted" not in shows("c1 must be approved or rejected", "1 waiting")


def test_a_methods_table_proposals_and_own_champion_are_shown(page, address, root, shows):
    made = Experiment(
        root / "sieve",
        extends="sieve",
        sizes=(6, 2, 2),
        plugins=["local.py"],
        operators={"mutate": prompts("t1 t2 t3 t4 t5 t6 g1 g2 s1")},
    )
    wrapper = "@rsihub.hookimpl(wrapper=True)\ndef rsihub_mutate(ctx):\n"
    made.write("local.py", f"import rsihub\n{wrapper} print('\\x1b[1mbold')\n return (yield)")
    with made.run(1) as run:
        (row,) = rsihub.report(run).tables["edits"].rows
        assert (run.champion.score, row["fate"]) == (None, "kept")
    page.goto(address.to("/runs/sieve%2Fworkspace/"))
    shows("Edits", f"c1 kept {row['effect']:g}", "named the champion itself", "1 proposed")
    page.get_by_role("link", name="the search's rounds").click()
    shows("sieve.")
    page.goto(address.to("/runs/sieve%2Fworkspace/candidates/c1"))
    shows("proposed", "none meets the gate", "What it printedbold")


def test_a_comparison_is_listed_while_it_runs_and_then_concludes(page, address, root, shows, get):
    sweep = {"operators.mutate": [prompts("g1 s1"), shell("true")]}
    made = Experiment(root / "both", sizes=(1, 1, 1), compare={"seeds": 1, "sweep": sweep})
    early = []
    result = rsihub.compare(made.recipe, listeners=[lambda *_: early or early.append(get("/")[1])])
    assert "/comparisons/both" in early[0]
    page.goto(address.to())
    page.get_by_role("link", name="both/runs/recipe-comparison", exact=True).click()
    best, other = (each.name for each in result.methods)
    shows(f"{best} has the highest sealed score, 100.0%, but no lead over {other} is established")


def test_an_ab_test_is_listed_and_shown(page, address, mixed, shows):
    mixed.write("other/prompt.md", "s1 s2")
    mixed.write("other/agent.sh", AGENT)
    with ScriptedModel(["yes"]) as model:
        mixed.change(**with_model(model))
        sides = mixed.folder / "agent", mixed.folder / "other"
        rsihub.ab(*sides, recipe=mixed.recipe, require="improved")
    page.goto(address.to())
    page.get_by_role("link", name="recipe-ab").click()
    shows("Inconclusive +50.0 points", "improved: not met", "s1won 0 1")


TRACES = (
    CALLER
    + r"""
    import sys
    api = json.load(sys.stdin)["api"]
    ask = {"role": "user", "content": "\u05e9\u05dc\u05d5\u05dd."}
    results = [json.dumps({"city": "Z\u00fcrich"}), "\x1b[31mred\x1b[0m"]
    if api == "responses":
        said = post("/responses", input=[ask])["output"]
        calls = [it["call_id"] for it in said if it["type"] == "function_call"]
        kind = {"type": "function_call_output"}
        back = [kind | {"call_id": id, "output": it} for id, it in zip(calls, results)]
        post("/responses", input=[ask, *said, *back[::-1]])
    elif api == "messages":
        said = post("/messages", messages=[ask], max_tokens=9)["content"]
        calls = [it["id"] for it in said if it["type"] == "tool_use"]
        kind = {"type": "tool_result"}
        back = [kind | {"tool_use_id": id, "content": it} for id, it in zip(calls, results)]
        turns = [{"role": "assistant", "content": said}, {"role": "user", "content": back[::-1]}]
        post("/messages", messages=[ask, *turns], max_tokens=9)
    print("cat")
"""
)


def test_traces_of_each_api_a_tasks_parts_and_classes_are_shown(page, address, root, shows):
    rows = [
        {"id": "responses", "api": "responses", "split": "gate"},
        {"id": "messages", "api": "messages", "split": "gate"},
        {"id": "t1", "api": "none", "split": "train"},
        *({"id": f"s{n}", "api": f"none{n}", "split": "sealed"} for n in range(6)),
    ]
    labels = cycle(["cat", "dog"])
    rows = [row | {"plan": "gold", "scan": "scan.txt", "expected": next(labels)} for row in rows]
    reply = Say(tool_calls=[("look", {"at": 1}), ("look", {"at": 2})], reasoning="Let me think")
    with ScriptedModel([reply]) as model:
        made = Experiment(root / "traces", rows=rows, files={"a.py": TRACES}, **with_model(model))
        made.write("scan.txt", "a scan")
        made.change(
            target={"command": ["python3", "-S", "a.py"]},
            tasks={"input": ["api", "plan"], "files": "scan"},
            operators={"mutate": shell("true")},
        )
        with made.run() as run:
            (scan,) = run.tasks[rsihub.Split.GATE][0].files
    for api in ("responses", "messages"):
        page.goto(address.to(f"/runs/traces%2Fworkspace/tasks?q={api}"))
        page.locator("td a").click()
        shows("plangold", scan.name, "reasoning Let me think")
        shows('call 1 of 2 look at: 1 tool result 1 of 2 look {"city": "Zürich"}')
        shows("call 2 of 2 look at: 2 tool result 2 of 2 look red ")
        assert page.locator(".user .text").evaluate("it => it.matches(':dir(rtl)')")
    page.goto(address.to("/runs/traces%2Fworkspace/"))
    shows("Classes", "Confusions", "dogcat3 3")


def test_a_task_with_no_score_is_no_wrong_answer(page, address, root, shows):
    made = Experiment(root / "holes", sizes=(1, 1, 3), operators={"mutate": prompts("g1")})
    made.write("agent/agent.sh", "cat prompt.md")
    made.write(
        "local.py",
        """
        def score(task, output):
            assert not (task.id == "s1" and output.strip())
            return float(bool(output.strip()))
        """,
    )
    made.change(tasks={"scorer": "local.py:score"}, evaluator={"retries": 0, "repetitions": 1})
    made.run().close()
    page.goto(address.to("/runs/holes%2Fworkspace/"))
    shows("counted against the gain, as one side could not be scored (s1)")
    page.goto(address.to("/runs/holes%2Fworkspace/tasks?split=sealed&show=mishaps"))
    assert page.locator("tbody tr").inner_text().split() == ["s1", "s1", "0", "?"]


def test_a_chat_task_shows_its_turns(page, address, root, shows):
    chat = [{"role": role, "content": f"{role} speaks"} for role in ("user", "assistant", "user")]
    rows = [
        {"id": split, "input": [*chat, {"role": "user", "content": split}], "split": split}
        | {"expected": "yes"}
        for split in ("train", "gate", "sealed")
    ]
    made = Experiment(root / "chat", rows=rows, operators={"mutate": shell("true")})
    made.run().close()
    page.goto(address.to("/runs/chat%2Fworkspace/tasks"))
    page.locator("td a").click()
    shows("user user speaks model assistant speaks")


def test_a_container_trial_is_shown(page, address, root, shows, docker_api):
    for name in "abc":
        files = {
            "task.toml": '[environment]\ndocker_image = "python:3.11-slim-bookworm"',
            "instruction.md": f"echo from the container {name}",
            "tests/test.sh": "#!/bin/bash\necho 0.5 >/logs/verifier/reward.txt",
            "environment/empty": "",
        }
        for path, text in files.items():
            (file := root / "box/tasks" / name / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
    made = container_experiment(
        root / "box", root / "box/tasks", "docker", target={"command": ["bash"]}
    )
    made.run().close()
    page.goto(address.to("/runs/box%2Fworkspace/tasks"))
    page.locator("td a").click()
    shows("c0 score 0.5", "Outputfrom the container")
