import json
import shutil
import socket
import subprocess
import sys
import textwrap

import pytest

from rsihub.testing import prompts

NODE_AGENT = """\
const fs = require("fs");
const known = JSON.parse(fs.readFileSync("known.json", "utf8"));
const [word, number] = fs.readFileSync(0, "utf8").split(" ");
console.log(word in known ? known[word] * Number(number) : "?");
"""

LEARNER = """
    import json, os
    known = json.load(open("known.json"))
    for line in open(os.environ["RSIHUB_EVIDENCE"] + "/trials.jsonl"):
        trial = json.loads(line)
        if trial["score"] < 1:
            word, number = trial["input"].split()
            known[word] = int(trial["expected"]) // int(number)
            break
    json.dump(known, open("known.json", "w"))
"""


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes())
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.thorough
def test_a_users_node_agent_evolves_and_its_export_scores_the_same_by_hand(experiment):
    factors = {"double": 2, "triple": 3, "dozen": 12}
    rows = [
        {"input": f"{word} {number}", "expected": factor * number}
        for word, factor in factors.items()
        for number in range(1, 13)
    ]
    made = experiment(
        rows=rows,
        files={"agent.js": NODE_AGENT, "known.json": "{}"},
        experiment={"generations": 2},
        target={"command": ["node", "agent.js"]},
        surface={"include": ["known.json"]},
        tasks={"split": {"train": 8, "gate": 12, "sealed": 16}},
        operators={"mutate": {"use": "core.command", "command": ["python3", "learn.py"]}},
    )
    made.write("learn.py", LEARNER)
    before = contents(made.folder / "agent")

    run = made.cli()
    status = json.loads(made.cli("status", "workspace", "--json").stdout)
    listed = json.loads(made.cli("tasks", "list", "recipe.toml", "--json").stdout)
    exported = json.loads(made.cli("export", "workspace", "best", "--json").stdout)

    assert exported == {"candidate": "c2", "destination": "best"}
    assert (run.returncode, status["state"], status["champion"]) == (0, "finished", "c2")
    assert "[2/2] c2" in run.stderr
    assert "95% interval" in run.stdout
    expected = {row["input"]: f"{row['expected']}\n" for row in rows}
    passed = [
        subprocess.check_output(
            ["node", "agent.js"], input=task["input"], cwd=made.folder / "best", encoding="utf-8"
        )
        == expected[task["input"]]
        for task in listed
        if task["split"] == "sealed"
    ]
    assert 0 < sum(passed) / len(passed) == status["sealed"]["champion"] < 1
    assert contents(made.folder / "agent") == before
    assert made.cli("export", "workspace", "best").returncode == 2
    assert "c2 *" in made.cli("log", "workspace").stdout
    assert "known.json" in made.cli("show", "workspace", "champion").stdout


def test_a_crashing_seeds_last_words_are_shown_once(experiment):
    made = experiment(
        sizes=(1, 2, 1),
        files={"agent.sh": "printf 'Traceback\\nNo module named x\\n' >&2; exit 1"},
        experiment={"generations": 0},
        operators={"mutate": prompts("anything")},
    )

    shown = made.cli().stderr

    assert shown.count("No module named x") == 1
    assert "Traceback" not in shown


def test_an_operator_from_another_distribution_is_found_and_used(experiment, tmp_path):
    source, site = tmp_path / "acme", tmp_path / "site"
    source.mkdir()
    project = """
        [project]
        name = "acme"
        version = "1.2"
        entry-points."rsihub.operators"."acme.append" = "acme:Append"
        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
    """
    module = """
        import attrs, rsihub

        @attrs.frozen
        class Append:
            word: str

            @rsihub.hookimpl
            def rsihub_mutate(self, ctx):
                (ctx.workdir / "prompt.md").write_text(self.word)
                return rsihub.Mutation()
    """
    (source / "pyproject.toml").write_text(textwrap.dedent(project), encoding="utf-8")
    (source / "acme.py").write_text(textwrap.dedent(module), encoding="utf-8")
    install = ["uv", "pip", "install", "--quiet", "--no-build-isolation", "--target", site, source]
    subprocess.run([sys.executable, "-m", *install], check=True, timeout=120)
    made = experiment(operators={"mutate": {"use": "acme.append", "word": "g2"}})

    listed = json.loads(made.cli("operators", "--json", PYTHONPATH=str(site)).stdout)
    status = json.loads(made.cli("run", "recipe.toml", "--json", PYTHONPATH=str(site)).stdout)

    assert next(each for each in listed if each["name"] == "acme.append")["slots"] == ["mutate"]
    assert status["candidates"][1]["score"] == 0.25


@pytest.fixture
def dead_endpoint():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


@pytest.mark.parametrize("fault", ["generatons", "answer", "core.bets", "NO_SUCH_KEY", "endpoint"])
def test_a_mistake_gives_one_message_before_anything_is_spent(experiment, dead_endpoint, fault):
    model = {"name": "m", "base_url": dead_endpoint}
    made = experiment(operators={"mutate": prompts("g1")})
    made.change(
        **{
            "generatons": {"experiment": {fault: 3}},
            "answer": {"tasks": {"expected": fault}},
            "core.bets": {"operators": {"select": fault}},
            "NO_SUCH_KEY": {"models": {"m": {**model, "api_key_env": fault}}},
            "endpoint": {"models": {"m": model}},
        }[fault]
    )

    for result in (made.cli("check", "recipe.toml"), made.cli()):
        assert result.returncode == 2
        (message,) = result.stderr.splitlines()
        assert (dead_endpoint if fault == "endpoint" else fault) in message
    assert not made.workspace.exists()
