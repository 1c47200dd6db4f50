"""What an editor is told, and what it can do, through real runs."""

import json
import runpy

import pytest

from rsihub import BadReply, Evidence, Reply, Task, templates, toolkit
from rsihub.builtin.operators.rewrite import Rewrite
from rsihub.builtin.scorers.text import Regex
from rsihub.testing import Say, ScriptedModel, prompts, shell

EXAMPLE = json.dumps({"input": "example in", "output": "example out"})


def models(model):
    return {role: {"name": role, "base_url": model.base_url} for role in ("solver", "mutator")}


def test_hill_climb_creates_examples_and_shows_them_once(experiment):
    def reply(body):
        if body["model"] == "solver":
            is_taught = len(body["messages"]) > 2 and "g" in body["messages"][-1]["content"]
            return "yes" if is_taught else "no"
        return f"An example.\n\nFile: examples.jsonl\n````\n{EXAMPLE}\n````"

    with ScriptedModel(reply) as model:
        run = experiment(
            files={path: data.decode() for path, data in templates.prompt.files().items()},
            sizes=(2, 1, 1),
            target={"command": ["python3", "agent.py"], "model": "solver"},
            surface={"include": list(templates.prompt.include)},
            models=models(model),
        ).run(2)
    second = [each for each in model.requests if each["model"] == "mutator"][1]

    assert (run.champion.id, run.show("c1").summary) == ("c1", "An example.")
    assert run.files("c1")["examples.jsonl"].decode() == f"{EXAMPLE}\n"
    assert second["messages"][0]["content"].count("[user] example in\n[agent] example out") == 1


@pytest.fixture
def rewrite(bench):
    def rewrite(text, **settings):
        ctx = bench.context()
        ctx.surface = ctx.surface.narrowed(["*.md", "*.jsonl"])
        ctx.chat = lambda *_, **__: Reply(text=text)
        Rewrite(**settings).rsihub_mutate(ctx)
        return bench.read()

    bench.write({"prompt.md": b"Hi\n", "old.jsonl": b"{}\n"})
    return rewrite


@pytest.mark.parametrize("line", ["File: {}", "**File:** `{}`", "### {}", "`./{}`:\n"])
def test_a_reply_may_hold_several_files_and_they_may_hold_blocks(rewrite, line):
    inner = "Say:\nFile: x.md\n```\nyes\n```"
    blocks = {"prompt.md": inner, "new/a.jsonl": EXAMPLE}
    files = rewrite(
        "\n".join(f"{line.format(p)}\n````\n{text}\n````" for p, text in blocks.items())
    )

    assert files == {"old.jsonl": b"{}\n"} | {p: f"{text}\n".encode() for p, text in blocks.items()}


def test_an_array_of_objects_is_taken_for_json_lines(rewrite):
    files = rewrite('File: old.jsonl\n```json\n[\n  {"a": "é"},\n  {\n    "b": 2\n  }\n]\n```')

    assert files["old.jsonl"].decode() == '{"a": "é"}\n{"b": 2}\n'


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        ("### Task t1, by c0, score 0\nHi", {}, "markup"),
        ("Hi\n<expected>\nyes\n</expected>", {}, "markup"),
        ("File: old.jsonl\n```\ninput: a\n```", {}, "not JSON"),
        ("File: agent.py\n```\nx\n```", {}, "may not be changed"),
        ("File: ../a.md\n```\nx\n```", {}, "outside"),
        ("File: old.jsonl\n```\n[]\n```", {"max_chars": 0}, "not given"),
        ("File: other.md\n```\nx\n```", {"file": "prompt.md"}, "not given"),
    ],
)
def test_an_unusable_rewrite_is_malformed(rewrite, text, settings, cause):
    with pytest.raises(BadReply, match=cause):
        rewrite(text, **settings)


def test_attempts_span_parents_and_keep_to_what_may_be_seen(experiment):
    made = experiment(operators={"mutate": prompts("useless", "g1", "t1", "unused")})
    with made.context("mutate", generation=4) as ctx:
        whole, small = toolkit.attempts(ctx), toolkit.attempts(ctx, size=300)
        ctx.evidence = [Evidence(gate_totals=False)]
        without_totals = toolkit.attempts(ctx)
        ctx.evidence = [Evidence(labelled=False)]
        assert toolkit.attempts(ctx) == ""

    for words in (
        "c1, made from c0\nNot kept.",
        "+useless",
        "0.25 on the hidden",
        "c3, made from c2",
    ):
        assert words in whole
    assert len(small) <= 300
    assert "+useless" in without_totals
    assert "0.25" not in without_totals


def test_an_editor_with_tools_tries_its_edit_within_its_trials(experiment):
    edit = [("create", {"path": "prompt.md", "content": "t1 g1"}), ("view", {"path": "."})]
    tries = [("run_tasks", {"tasks": ["t1"]}), ("run_tasks", {}), ("run_tasks", {})]
    tries += [("shell", {"command": "echo $OPENAI_BASE_URL"})]
    with ScriptedModel([Say(tool_calls=edit + tries), "Done."]) as model:
        mutate = {"use": "core.edit", "trials": 3}
        experiment(models=models(model), operators={"mutate": mutate}).run()
    _, viewed, named, chosen, refused, url = (
        m["content"] for m in model.requests[1]["messages"][3:]
    )

    assert "is a folder. It holds:\nagent.sh" in viewed
    assert "no-model-here" in url
    assert named.startswith("### Task t1, score 1")
    assert (chosen.count("### Task"), "have 0 left" in refused) == (2, True)


def test_a_program_tries_its_edit_even_in_the_only_place_to_run(experiment):
    script = 'echo t1 > prompt.md; for t in t1 g1 t2; do sh "$RSIHUB_TRY" $t; done'
    made = experiment(evaluator={"concurrency": 1}, operators={"mutate": shell(script, trials=1)})
    child = made.run().show("c1")

    assert child.changed == ("prompt.md",)
    for words in ("Task t1, score 1", "no training task 'g1'", "have 0 left"):
        assert words in child.summary


def test_an_example_has_one_of_the_expected_answers(experiment):
    rows = [
        {"input": split, "expected": ["oui", "yes"], "split": split}
        for split in ("train", "gate", "sealed")
    ]
    run = experiment(rows=rows, operators={"mutate": "core.examples"}).run()

    assert b"Output: oui\n" in run.files("c1")["prompt.md"]
    answers = [Regex().right_answer(Task(id="t", input="", expected=e)) for e in ("yes", r"\d+")]
    assert answers == ["yes", None]


def test_the_tools_agent_shows_its_memory_as_plain_words(tmp_path):
    (tmp_path / "library.py").write_bytes(templates.tools.files()["library.py"])
    (tmp_path / "memory").mkdir()
    (tmp_path / "memory/a.jsonl").write_bytes(b'{"content": "Be brief."}\n{"saw": 1}\nplain\n')

    memories = runpy.run_path(str(tmp_path / "library.py"))["memories"]()
    assert memories == ["- Be brief.", "- saw: 1", "- plain"]


def test_a_shortened_text_ends_with_a_whole_sentence_or_word():
    assert toolkit.shorten("It failed early. Then more.", 20) == "It failed early."
    assert toolkit.shorten("It\nfailed unexpectedly", 15) == "It failed…"
    assert toolkit.shorten("字" * 9, 4) == "字字字…"
