import secrets
import time
from contextlib import suppress
from pathlib import Path

import pytest

from benchmarks.ray_cluster import Cluster
from rsihub.testing import ScriptedModel, prompts

KEY = "sk-only-for-the-driver-0123456789"
# It passes a task that is in its prompt, if the model answers. It can be told to call
# again or to hang, and it hangs when the budget is spent.
AGENT = r"""
read -r task; port=${OPENAI_BASE_URL##*:}
body='{"model": "dear", "messages": [{"role": "user", "content": "'$task'"}]}'
exec 3<>/dev/tcp/127.0.0.1/${port%/v1}
printf 'POST /v1/chat/completions HTTP/1.0\r\nAuthorization: Bearer %s\r\n' $OPENAI_API_KEY >&3
printf 'Content-Length: %s\r\n\r\n%s' ${#body} "$body" >&3
reply=$(cat <&3); echo "$task" > note.txt
if [[ $reply == *again* ]]; then exec bash agent.sh <<<"$task"; fi
if [[ $reply == *hang* || $reply == *budget* ]]; then exec -a "$MARK" sleep 600; fi
if [[ $reply == *pong* ]] && grep -qw -- "$task" prompt.md; then echo yes; else echo no; exit; fi
if [ "$RSIHUB_WORKDIR" ]; then touch /done; fi
"""


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return found


def processes(command, variable=""):
    """The ids of those with these texts in their command line and environment."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_named = command.encode() in (folder / "cmdline").read_bytes()
            if is_named and variable.encode() in (folder / "environ").read_bytes():
                found.append(int(folder.name))
    return found


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as made:
        made.add("head", 1)
        made.add("second", 1)
        yield made


class Rig:
    """Experiments whose agents call one scripted model, and a view of what runs on the nodes."""

    until, processes, key = staticmethod(until), staticmethod(processes), KEY

    def __init__(self, experiment, cluster, model):
        self._experiment, self.cluster, self.model = experiment, cluster, model
        self.mark = f"hanging-{secrets.token_hex(8)}"
        self.env = {**cluster.env, "PROVIDER_KEY": KEY, "MARK": self.mark}
        self.answer(lambda task: "pong")

    def answer(self, reply):
        self.model.script = lambda body: reply(body["messages"][-1]["content"])

    def experiment(self, runtime="ray", **tables):
        table = {"name": "cheap", "base_url": self.model.base_url, "api_key_env": "PROVIDER_KEY"}
        made = self._experiment(
            files={"agent.sh": AGENT, "prompt.md": "g1 s1"},
            sizes=tables.pop("sizes", (2, 4, 4)),
            target={"command": ["bash", "agent.sh"], "model": "m", "env": {"MARK": "${MARK}"}},
            models={"m": {**table, "price": {"input": 1000, "output": 1000}}},
            evaluator={"runtime": runtime, "concurrency": 16},
            operators={"mutate": prompts("g1 g2 s1 s2")},
        )
        made.change(**tables)
        return made

    def container_experiment(self, runtime="ray"):
        made = self.experiment(runtime, tasks={"path": "tasks"})
        for name, split in {"t1": "train", "g2": "gate", "s2": "sealed"}.items():
            made.write(f"tasks/{name}/instruction.md", f"{name}\n")
            made.write(
                f"tasks/{name}/task.toml",
                f'metadata.split = "{split}"\n[environment]\ncpus = 1\nmemory_mb = 256\n'
                f'docker_image = "python:3.11-slim-bookworm"\nenv.TASK_MARK = "${{MARK}}"\n',
            )
            made.write(
                f"tasks/{name}/tests/test.sh",
                '#!/bin/bash\n[ -e /done -a "$TASK_MARK" ]\n'
                "echo $((1 - $?)) >/logs/verifier/reward.txt\n",
            )
        return made

    def run(self, made):
        done = made.cli(**self.env)
        assert done.returncode == 0, done.stderr
        return done

    def hanging(self):
        return processes(f"{self.mark}\0")

    def on(self, node, command):
        return processes(command, f"TMPDIR={self.cluster.folder / node}\0")

    def wait_until_nothing_is_left(self):
        token = self.cluster.env["RAY_AUTH_TOKEN"]
        until(lambda: not (processes("", self.mark) or processes("rsihub_ray.node", token)))
        until(lambda: not list(self.cluster.folder.glob("*/rsihub-*")))


@pytest.fixture
def rig(experiment, cluster):
    with ScriptedModel([]) as model:
        made = Rig(experiment, cluster, model)
        yield made
        made.wait_until_nothing_is_left()
