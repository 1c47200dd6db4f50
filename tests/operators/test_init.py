import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from rsihub import UsageError
from rsihub.cli import main
from rsihub.cli.init import init
from rsihub.recipe.load import load_recipe
from rsihub.search.estimate import most_trials
from rsihub.search.preflight import prepare
from rsihub.tasks import load_tasks
from rsihub.testing import Say, ScriptedModel


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_init(*arguments):
    result = CliRunner().invoke(init, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())


def write_table(header, above=""):
    width = header.count(",") + 1
    rows = (",".join(f"v{row}{column}" for column in range(width)) for row in range(10))
    write("t.csv", above + "\n".join([header, *rows]))


def by_hand(model, task):
    env = {"OPENAI_BASE_URL": model.base_url + "/", "OPENAI_API_KEY": "k", "RSIHUB_MODEL": "m"}
    env |= {
        "PATH": os.environ["PATH"],
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
    }
    argv = [sys.executable, "-S", "agent/agent.py"]
    done = subprocess.run(argv, input=task.encode(), env=env, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def test_no_arguments_give_an_example_and_the_next_command():
    assert "rsihub run recipe.toml --workspace workspace" in run_init()
    splits = load_tasks(load_recipe(Path("recipe.toml")).tasks, seed=0)
    assert [len(tasks) for tasks in splits.values()] == [24, 18, 18]


@pytest.mark.parametrize(
    ("header", "options", "columns"),
    [
        ("Question,Answer,notes", [], ("Question", "Answer")),
        ("id,team,text", [], ("text", "team")),
        ("a\\b,$c,d", ["--input", "a\\b", "--expected", "$C"], ("a\\b", "$c")),
    ],
)
@pytest.mark.parametrize("above", ["", "My tasks\n\n"])
def test_columns_are_picked_when_that_is_no_guess(header, options, columns, above):
    write_table(header, above)
    write("p.txt", "\ufeffnaïve → 東京")
    run_init("new/exp", "--tasks", "t.csv", "--prompt", "p.txt", *options)

    tasks = load_recipe(Path("new/exp/recipe.toml")).tasks
    assert (tasks.input, tasks.expected) == columns
    assert sum(map(len, load_tasks(tasks, seed=0).values())) == 10
    assert Path("new/exp/agent/prompt.md").read_bytes().decode() == "naïve → 東京"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--tasks", "t.csv"], "columns alpha, beta. Choose with --input COL and --expected COL"),
        (["--tasks", "t.csv", "--input", "alpah"], 'Did you mean "alpha"'),
        (["--tasks", "t.csv", "--input", "alpha", "--prompt", "gone.md"], "--prompt: .*gone.md"),
        (["--prompt", "t.csv"], "Add --tasks"),
        (["--method", "no_such"], "--method: .* not installed"),
        (["--template", "tool"], 'Did you mean "tools"'),
        (["--scorer", "command"], "needs settings"),
        (["--api-key-env", "sk-abc123"], "not a key"),
        (["--model", "m", "--base-url", "localhost:1"], "must look like"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(options, message):
    write_table("alpha,beta")
    with pytest.raises(UsageError, match=message):
        run_init(*options)
    assert os.listdir() == ["t.csv"]


def test_a_slip_in_the_split_column_does_not_put_sealed_rows_into_the_draw():
    splits = ["train", "gate", "sealed", "seald", "sealed"]
    write("t.csv", "input,expected,split\n" + "".join(f"{n},a,{s}\n" for n, s in enumerate(splits)))
    run_init("--tasks", "t.csv")

    with pytest.raises(UsageError, match='line 5: "seald" is not a split'):
        load_tasks(load_recipe(Path("recipe.toml")).tasks, seed=0)


def test_the_cap_is_in_force_is_said_and_leaves_room_for_the_run():
    said = run_init("priced")
    usd = load_recipe(Path("priced/recipe.toml")).budget.usd
    assert 5 <= usd <= 50
    assert f"capped at ${usd:.0f}, and its search at 420 trials." in said

    said = run_init("--model", "m", "--base-url", "http://127.0.0.1:1/v1")
    recipe = load_recipe(Path("recipe.toml"))
    assert recipe.budget.trials / 2 < most_trials(prepare(recipe)) < recipe.budget.trials
    assert f"capped at {recipe.budget.trials:,} trials" in said


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("init --input a --input=b", "--input is given more than once"),
        ("evaluate w --agent A --agent B", "--agent is given more than once"),
        ("run r -w a --workspace b", "--workspace is given more than once"),
        ("tasks check r --repeats 1 --repeats 2", "--repeats is given more than once"),
        ("view w --port 1 --port 2", "--port is given more than once"),
        ("report w --html --json", "--html and --json exclude each other"),
        ("step r --finish --note why", "Leave out --operators and --note"),
        ("tasks check r --against a --against b --json --json", "^(?!.*(once|exclude))"),
    ],
)
def test_no_option_is_silently_dropped(line, message, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    result = CliRunner().invoke(main, line.split())

    assert result.exit_code == 2
    assert re.search(message, result.output, re.S)


def test_init_never_overwrites():
    write("agent/mine.py", "")
    with pytest.raises(UsageError, match="agent exists"):
        run_init()
    assert (os.listdir(), os.listdir("agent")) == (["agent"], ["mine.py"])


def test_the_openai_key_is_not_sent_to_another_endpoint():
    run_init("--model", "m", "--base-url", "http://127.0.0.1:1/v1")
    assert load_recipe(Path("recipe.toml")).models["solver"].api_key_env is None


def test_the_prompt_agent_sends_its_prompt_and_examples():
    run_init()
    write("agent/prompt.md", "\ufeffBe naïve.\r\n")
    write("agent/examples.jsonl", '\ufeff{"input": "a\u2028", "output": "b"}\r\n\r\n')
    with ScriptedModel(["<think>都</think>\n京"]) as model:
        assert by_hand(model, "東") == "京\n"

    turns = [(each["role"], each["content"]) for each in model.requests[0]["messages"]]
    assert turns == [
        ("system", "Be naïve."),
        ("user", "a\u2028"),
        ("assistant", "b"),
        ("user", "東"),
    ]
    assert (model.requests[0]["model"], model.headers[0]["authorization"]) == ("m", "Bearer k")


def test_the_tools_agent_loads_skills_memory_and_tools():
    run_init("--template", "tools")
    write(
        "agent/skills/a/SKILL.md",
        "---\r\nname: alpha\r\ndescription: >\r\n  For: sums\r\n---\r\nBODY",
    )
    write("agent/skills/b/SKILL.md", "plain")
    write("agent/skills/_drafts/SKILL.md", "draft")
    write("agent/memory/facts.jsonl", "".join(f'{{"content": "m{n}."}}\n' for n in range(201)))
    write("agent/tools/shout.py", "print(input().upper())")
    with open("agent/tools/registry.yaml", "a", encoding="utf-8") as registry:
        registry.write('  - name: gone\n  - description: "Loud"\n    name: shout\n')
    calls = [("read_skill", {"name": "alpha"}), ("shout", {"input": "hi"})]
    calls += [("shell", {"command": "echo $((6*7)); exit 3"}), ("shell", "{")]
    calls += [("remember", {"content": "é"}), ("draft_skill", {"name": "../d", "content": "D"})]
    with ScriptedModel([Say(tool_calls=calls), "done"]) as model:
        assert by_hand(model, "task") == "done\n"

    system, _, _, *results = (each["content"] for each in model.requests[1]["messages"])
    assert "- alpha: For: sums\n- b: " in system
    assert [word in system for word in ("BODY", "_drafts", "m0.", "m1.")] == [False] * 3 + [True]
    assert results[0].endswith("BODY")
    assert results[1:3] == ["HI", "42\n\nERROR: exit status 3"]
    assert results[3].startswith("ERROR")
    assert json.loads(Path("agent/memory/episodic.jsonl").read_bytes()) == {"content": "é"}
    assert Path("agent/skills/_drafts/-d.md").read_bytes() == b"D"


@pytest.mark.parametrize(("rows", "gate"), [(60, 18), (200, 40), (333, 40), (900, 40)])
def test_hill_climb_measures_no_more_than_ten_generations_can_use(rows, gate):
    write("t.csv", "input,expected\n" + "".join(f"q{row},a\n" for row in range(rows)))
    run_init(
        "--tasks", "t.csv", "--method=hill_climb", "--model=m", "--base-url=http://127.0.0.1:1"
    )
    plan = prepare(load_recipe(Path("recipe.toml")))

    assert len(plan.tasks["gate"]) == gate
    assert most_trials(plan) == gate + 10 * (12 + gate) + plan.most_sealed_trials()


def test_a_method_that_spends_the_cap_is_not_said_to_stop_at_a_number_of_generations():
    run_init("--method", "sieve")

    recipe = Path("recipe.toml").read_text(encoding="utf-8")
    assert "until `search_trials`" in recipe
    assert "generations" not in recipe
    assert load_recipe(Path("recipe.toml")).budget.search_trials == 420
