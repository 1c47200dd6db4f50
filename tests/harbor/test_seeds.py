"""The real mini-swe-agent and the real Codex CLI, against a scripted model."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import rsihub
from benchmarks.container_trials import open_trials
from rsihub.cli import main
from rsihub.recipe.model import DEFAULT_MODEL
from rsihub.testing import Say, ScriptedModel
from rsihub_harbor import TERMINAL_TASKS

pytestmark = [pytest.mark.extras, pytest.mark.anyio]
LESSON = "Look before you answer."
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
BANK = """
import json
from http.server import BaseHTTPRequestHandler, HTTPServer

class Bank(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if call["method"] == "tools/call" and self.headers["Mcp-Session-Id"] == "s1":
            open("/state/paid", "a").write(str(call["params"]["arguments"]["amount"]))
        result = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "bank", "version": "1"},
            },
            "tools/list": {"tools": [{"name": "pay_bill", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": "bill paid"}]},
        }.get(call["method"], {})
        self.send_response(200 if "id" in call else 202)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Mcp-Session-Id", "s1")
        self.end_headers()
        if "id" in call:
            answer = json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result})
            self.wfile.write(f"event: message\\ndata: {answer}\\n\\n".encode())

HTTPServer(("127.0.0.1", 8000), Bank).serve_forever()
"""
COMPOSE = """
services:
  main: {network_mode: none, volumes: ["state:/state"]}
  bank:
    image: python:3.11-slim-bookworm
    network_mode: service:main
    command: [python3, /bank.py]
    volumes: ["state:/state", "./bank.py:/bank.py"]
    stop_grace_period: 1s
volumes: {state: {}}
"""


def init(folder, template, model, *options, more=""):
    """A recipe that lays `more` over the one that `rsihub init` writes."""
    words = ["init", folder, "--template", template, "--base-url", model.base_url, *options]
    assert not CliRunner().invoke(main, [*map(str, words), "--model", DEFAULT_MODEL]).exit_code
    (folder / "codex").symlink_to(Path(sys.prefix, "codex"))
    (folder / "test.toml").write_text(f'extends = "recipe.toml"\n{more}')
    return folder / "test.toml"


def bash(command):
    return Say(tool_calls=[("bash", {"command": command})])


def solution(request):
    """The task's solution if the agent's prompt has the lesson, and else a command that idles."""
    for task in TERMINAL_TASKS.iterdir():
        opening = json.dumps((task / "instruction.md").read_text()[:60])[1:-1]
        if opening in json.dumps(request) and LESSON in json.dumps(request):
            return (task / "solution/solve.sh").read_text()
    return "true"


def test_evolving_miniswe_changes_what_it_does_in_the_container(harbor, tmp_path):
    def script(request):
        messages = request["messages"]
        if not messages[0]["content"].startswith("You complete tasks"):
            edit = {"path": "skills/look/SKILL.md", "content": LESSON}
            return Say(tool_calls=[("create", edit)]) if len(messages) == 2 else "Done."
        return bash(solution(request) if len(messages) == 2 else SUBMIT)

    more = "experiment.generations = 1\ntasks.split = { train = 1, gate = 1, sealed = 1 }"
    with ScriptedModel(script) as model:
        run = rsihub.run(init(tmp_path, "miniswe", model, more=more), tmp_path / "workspace")

    sealed = run.status().sealed
    assert [candidate.score for candidate in run.candidates] == [0, 1]
    assert (sealed.seed, sealed.champion) == (0, 1)
    assert all(trial.trajectory for trial in run.trials)


async def test_an_edit_to_codex_changes_what_it_does_with_no_network(harbor, tmp_path):
    def script(request):
        if request["input"][-1]["type"] == "function_call_output":
            return "Finished."
        return Say(tool_calls=[("exec_command", {"cmd": solution(request)})])

    async def trial_of(folder, lesson):
        recipe = init(folder, "codex", model)
        with (folder / "tasks/sum-sales/task.toml").open("a") as file:
            file.write('network_mode = "no-network"\n')
        (folder / "agent/AGENTS.md").write_text(lesson)
        async with open_trials(recipe) as trial:
            return await trial("sum-sales")

    with ScriptedModel(script) as model:
        seed, edited = await asyncio.gather(
            trial_of(tmp_path / "a", "Be brief."), trial_of(tmp_path / "b", LESSON)
        )

    assert (edited.output, edited.outcome) == ("Finished.\n", rsihub.Outcome.FINISHED)
    assert (seed.score.value, edited.score.value) == (0, 1)
    assert "check-your-work" in json.dumps(model.requests[0])


async def test_without_a_shell_the_seeds_reach_only_the_sidecars_tools(harbor, tasks, tmp_path):
    environment = """mcp_servers = [{name = "bank", transport = "http", url = "http://localhost:8000"}]
        healthcheck = {command = ": </dev/tcp/127.0.0.1/8000", retries = 60, interval_sec = 0.5}"""
    files = {"environment/docker-compose.yaml": COMPOSE, "environment/bank.py": BANK}
    test = '[ "$(cat /state/paid)" = 7 ]; echo $((1 - $?)) >/logs/verifier/reward.txt'
    for name in "abc":
        tasks.add(name, "Pay the bill.", test, environment=environment, files=files)
    more = """tasks.split = { train = 1, gate = 1, sealed = 1 }
        evaluator.runtime = { use = "harbor", agent = "outside", shell = false }"""
    commands = ["echo 9 >/state/paid; mcp list", """mcp call bank pay_bill '{"amount": 7}'"""]

    async def trial_of(template, model):
        recipe = init(tmp_path / template, template, model, "--tasks", tasks.folder, more=more)
        async with open_trials(recipe) as trial:
            return await trial("a")

    with ScriptedModel([*map(bash, [*commands, SUBMIT])]) as mini, ScriptedModel(["Hi."]) as codex:
        paid, idle = await asyncio.gather(trial_of("miniswe", mini), trial_of("codex", codex))

    assert paid.score.value == 1
    assert "bank pay_bill" in mini.requests[1]["messages"][-1]["content"]
    assert (idle.output, idle.score.value) == ("Hi.\n", 0)
    assert "bank" in json.dumps(codex.requests[0]["input"])
