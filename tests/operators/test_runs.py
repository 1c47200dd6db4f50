"""Every operator and template, through real runs."""

import json

import pytest
from click.testing import CliRunner

import rsihub
from rsihub import Reason, Status
from rsihub.cli.init import init
from rsihub.testing import Say, ScriptedModel

RECIPE = """
extends = "hill_climb"
experiment = {{ generations = {generations} }}
target = {{ path = "agent", command = ["cat", "prompt.md"] }}
surface = {{ include = ["prompt.md"] }}
tasks = {{ path = "tasks.csv", scorer = "contains", split = {{ train = 2, gate = 4, sealed = 1 }} }}
models.mutator = {{ name = "m", base_url = "{url}" }}

[operators]
{operators}
"""


@pytest.fixture
def folder(tmp_path):
    rows = "".join(f"question {number},magic\n" for number in range(7))
    (tmp_path / "tasks.csv").write_bytes(f"input,expected\n{rows}".encode())
    return tmp_path


@pytest.fixture
def evolve(folder):
    """The agent prints its prompt, and passes if the word `magic` is in it."""

    def evolve(operators, replies=("unused",), generations=1):
        (folder / "agent").mkdir()
        (folder / "agent/prompt.md").write_bytes(b"\xef\xbb\xbfHello.\r\n")
        with ScriptedModel(replies) as model:
            recipe = RECIPE.format(generations=generations, url=model.base_url, operators=operators)
            (folder / "recipe.toml").write_bytes(recipe.encode())
            return rsihub.run(folder / "recipe.toml", folder / "workspace"), model.requests

    return evolve


def champion_file(run, name="prompt.md"):
    run.export(run.folder.parent / "champion")
    return (run.folder.parent / "champion" / name).read_bytes()


def test_hill_climb_evaluates_only_whole_and_new_rewrites(evolve):
    replies = [Say("magic", cut_off=True), "```\nmagic", "<think>magic", "", "```\nHello.\n```"]
    replies += ["Shorter.\n```\nHi.\n```", "Said it.\n````md\nSay\nmagic\n````"]
    run, requests = evolve("", replies, generations=8)

    closed = [Reason.MALFORMED] * 3 + [Reason.UNCHANGED] * 2
    assert [each.reason for each in run.candidates[1:]] == [*closed, None, None, Reason.UNCHANGED]
    assert [each.status for each in run.candidates[6:8]] == [Status.REJECTED, Status.ACCEPTED]
    assert len(requests) == 7
    last = requests[-1]["messages"][0]["content"]
    assert all(part in last for part in ("Hello.", "<expected>\nmagic", "said: Shorter.", "+Hi."))
    assert champion_file(run) == b"\xef\xbb\xbfSay\r\nmagic\r\n"
    assert run.show("c7").annotations == {"gain": 1, "rollout_score": 0, "rollout_trials": 2}


def test_examples_improve_an_agent_with_no_model_call(evolve):
    run, requests = evolve(
        'select = "core.weighted"\nmutate = "core.examples"\ngate = "core.paired"'
    )
    assert (run.champion.id, requests) == ("c1", [])
    assert champion_file(run).count(b"Output: magic\r\n") == 2


def test_a_command_gets_its_variables_and_evidence_and_its_error_is_shown(evolve, folder):
    (folder / "mutate.sh").write_bytes(b"""
        [ "$RSIHUB_GENERATION" = 1 ] && { echo "no luck" >&2; exit 3; }
        [ "$RSIHUB_SEED/$RSIHUB_MODEL" = 0/m ] && [ "$OPENAI_BASE_URL" ] || exit 4
        cat "$RSIHUB_EVIDENCE/trials.jsonl" > prompt.md
    """)
    run, _ = evolve(
        'select = "core.random"\nrollout = { use = "core.train", size = 1 }\nanalyze = []\n'
        'mutate = { use = "core.command", command = ["sh", "mutate.sh"] }',
        generations=2,
    )

    assert run.candidates[1].reason is Reason.OPERATOR_ERROR
    assert "status 3: no luck" in run.candidates[1].detail
    line = json.loads(champion_file(run))
    assert list(line) == ["task", "input", "expected", "output", "score", "feedback"]
    assert (line["expected"], line["score"]) == ("magic", 0)


def test_checks_and_novelty_send_edits_back_and_lessons_reach_the_next_mutator(evolve):
    run, requests = evolve(
        'select = "core.newest"\ngate = "core.complete"\nnovelty = "core.similar"\n'
        'validate = { use = "core.check", command = ["sh", "-c", "! grep BROKEN prompt.md"] }\n'
        'reflect = "core.playbook"',
        ["BROKEN", "Hi.", '{"lessons": ["Greet less."]}', "Hello.", "magic", "no JSON"],
        generations=2,
    )

    prompts = [request["messages"][0]["content"] for request in requests]
    assert "The check exited with status 1" in prompts[1]
    assert "- Greet less." in prompts[3]
    assert "same files as c0" in prompts[4]
    assert [each.score for each in run.candidates] == [0, 0, 1]


def test_the_editing_agent_reads_evidence_and_tries_its_edit(evolve):
    def editor(request):
        messages = request["messages"]
        evidence = messages[1]["content"].split("read-only folder `")[1].split("`")[0]
        if len(messages) == 2:
            command = f"head -1 {evidence}/trials.jsonl; echo magic >> prompt.md; touch junk"
            return Say(tool_calls=[("shell", {"command": command})])
        task = json.loads(messages[3]["content"].splitlines()[0])["task"]
        return Say(tool_calls=[("run_tasks", {"tasks": [task]})]) if len(messages) < 8 else "Done."

    run, requests = evolve('mutate = { use = "core.edit", trials = 1 }', editor)

    shell, tried, refused = (each["content"] for each in requests[-1]["messages"][3::2])
    assert ("junk" in shell, "score 1" in tried, "have 0 left" in refused) == (True, True, True)
    assert (run.champion.id, run.show("c1").summary) == ("c1", "Done.")


@pytest.mark.parametrize("template", ["prompt", "tools"])
def test_what_init_writes_evolves_as_it_is(folder, template):
    def respond(request):
        system, last = request["messages"][0]["content"], request["messages"][-1]
        if "one short rule" in system:
            return "Rule: Say magic."
        if "You are editing" in system:
            skill = {"path": "skills/word/SKILL.md", "content": "magic"}
            return "Done." if last["role"] == "tool" else Say(tool_calls=[("create", skill)])
        if last["role"] == "tool":
            return last["content"]
        if "- word:" in system:
            return Say(tool_calls=[("read_skill", {"name": "word"})])
        if template == "tools":
            return Say(tool_calls=[("shell", {"command": "echo plain"})])
        return "magic" if "magic" in system else "plain"

    with ScriptedModel(respond) as model:
        options = ["--template", template, "--model", "m", "--base-url", model.base_url]
        arguments = [str(folder), "--tasks", str(folder / "tasks.csv"), *options]
        CliRunner().invoke(init, arguments, catch_exceptions=False)
        run = rsihub.run(folder / "recipe.toml", folder / "workspace")

    sealed = run.status().sealed
    assert (sealed.seed, sealed.champion) == (0, 1)
    if template == "tools":
        briefs = (each["messages"][1]["content"] for each in model.requests)
        assert any(
            '[call] shell {"command": "echo plain"}\n[result] plain' in each for each in briefs
        )
