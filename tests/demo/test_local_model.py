import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import pytest

import rsihub
from rsihub_demo import local_model

SERVE = """
import sys, rsihub, rsihub_demo
try:
    with rsihub_demo.local_model() as model:
        print(model.base_url, flush=True)
        sys.stdin.read()
except rsihub.RSIHubError as error:
    sys.exit(f"refused: {error}")
"""
READ_FILE = {
    "type": "function",
    "function": {
        "name": "read_file",
        "description": "Read a file",
        "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
    },
}


@pytest.fixture(scope="module")
def model():
    with local_model() as endpoint:
        yield endpoint


@pytest.fixture
def start():
    """Starts a program that serves the model until its input closes."""
    started = []

    def start(**env):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        env = os.environ | {name: str(value) for name, value in env.items()}
        started.append(subprocess.Popen([sys.executable, "-c", SERVE], env=env, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def user(text):
    return {"role": "user", "content": text}


def ask(model, *messages, **fields):
    body = {"model": model.name, "messages": messages, "temperature": 0, "max_tokens": 40} | fields
    request = urllib.request.Request(
        f"{model.base_url}/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request, timeout=120) as response:
        return json.load(response)


def listens(base_url):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", urlsplit(base_url).port)) == 0


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_converted_model_knows_things(model):
    reply = ask(model, user("What is the capital of France?"))

    assert "Paris" in reply["choices"][0]["message"]["content"]
    assert reply["model"] == model.name
    assert urlsplit(model.base_url).hostname == "127.0.0.1"


def test_a_shared_prefix_is_read_once(model):
    system = {"role": "system", "content": "Name the colour of the thing. " * 10}
    ask(model, system, user("Grass"), max_tokens=1)

    usage = ask(model, system, user("Snow"), max_tokens=1)["usage"]

    assert usage["prompt_tokens_details"]["cached_tokens"] > 0.8 * usage["prompt_tokens"]


def test_the_model_can_call_a_tool(model):
    function = {"name": "read_file", "arguments": '{"path": "prompt.md"}'}
    call = {"id": "1", "type": "function", "function": function}

    reply = ask(
        model,
        user("Read prompt.md"),
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Be brief."},
        user("Now read notes.md"),
        tools=[READ_FILE],
    )

    assert reply["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "read_file"


def test_a_prompt_past_the_context_is_refused_and_the_server_goes_on(model):
    with pytest.raises(urllib.error.HTTPError) as refusal:
        ask(model, user("word " * 9000))

    assert refusal.value.code == 400
    assert b"8192" in refusal.value.read()
    assert ask(model, user("Hello"), max_tokens=1)["usage"]["completion_tokens"] == 1


def test_a_port_in_use_is_named_with_the_remedy():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(rsihub.UsageError, match=f"port {port}.*--port"), local_model(port):
            pass


def test_the_server_does_not_outlive_a_killed_parent(model, start):
    parent = start(HF_HUB_OFFLINE=1)
    base_url = parent.stdout.readline()
    assert listens(base_url)

    parent.kill()

    wait_until(lambda: not listens(base_url))


@pytest.mark.thorough
def test_after_a_kill_two_processes_convert_the_model_once(model, start, tmp_path):
    killed = start(HF_ASSETS_CACHE=tmp_path)
    wait_until(lambda: list(tmp_path.rglob("*.partial")))
    killed.kill()

    both = [start(HF_ASSETS_CACHE=tmp_path) for _ in range(2)]
    said = [process.communicate(timeout=240)[1] for process in both]

    assert [process.returncode for process in both] == [0, 0], said
    assert "".join(said).count("Converting") == 1
    [converted] = tmp_path.rglob("SmolLM2*")
    converted.unlink()


def test_a_failed_download_names_the_other_way(start, tmp_path):
    empty = {"HF_HUB_CACHE": tmp_path, "HF_ASSETS_CACHE": tmp_path}

    _, said = start(HF_HUB_OFFLINE=1, **empty).communicate(timeout=120)

    assert "refused: Cannot download HuggingFaceTB/SmolLM2-360M-Instruct" in said
    assert "--base-url" in said


def test_a_cache_that_cannot_be_written_is_named_with_the_remedy(start, tmp_path):
    (tmp_path / "file").touch()

    _, said = start(HF_ASSETS_CACHE=tmp_path / "file").communicate(timeout=120)

    assert f"refused: Cannot store SmolLM2-360M-Instruct in {tmp_path}" in said
    assert "HF_HOME" in said
