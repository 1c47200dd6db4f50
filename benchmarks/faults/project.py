"""One method on one kind of task, and the promises that every run of it must keep."""

import json
import os
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import rsihub
from benchmarks.faults.launch import Run
from benchmarks.faults.provider import PRICE, PROMPT, is_agents
from rsihub.archive import events
from rsihub.recipe.document import read_document
from rsihub.recipe.load import load_recipe
from rsihub.search.estimate import most_trials
from rsihub.search.preflight import prepare
from rsihub.testing import Experiment

CANARY = "CANARY"
KEY = "sk-campaign-0123456789abcdef"
CONCURRENCY = 2
IMAGE = "python:3.11-slim-bookworm"

ON_TABLES = ("bubblewrap", "landlock", "ray")
IN_CONTAINERS = ("docker", "harbor")
_SANDBOXES = ("bubblewrap", "landlock")

_HERE = Path(__file__).parent
_ADJUSTED = {
    "aevolve": {"mutate": {"layers": ["prompt"]}},
    "hyperagents": {"mutate": {"command": ["bash", "agent.sh"], "frozen_meta": True}},
    # Its own mutator builds classes for a modular agent, which ours is not.
    "modularrsi": {"select": {"modules": {"prompt": ["prompts/**"]}}, "mutate": "core.rewrite"},
    # Its own mutator adds rules, which our agent does not read.
    "sieve": {"mutate": "core.rewrite"},
}

_PARSING = threading.Lock()
"""`ast.parse` can fail in two threads at once (CPython's issue 106905)."""


class Project(Experiment):
    def __init__(self, folder, method, runtime, provider, guard=None, env=None):
        self.method, self.provider, self.guard = method, provider, guard
        self.on_tables = runtime in ON_TABLES
        self.temporary = folder / "tmp"
        self.temporary.mkdir(parents=True)
        # Harbor refuses such a task where it cannot enforce that.
        self._network = "" if runtime == "harbor" else 'network_mode = "no-network"\n'
        self._env = {"TMPDIR": str(self.temporary), "CAMPAIGN_KEY": KEY, **(env or {})}
        if runtime in _SANDBOXES:
            self._env["RSIHUB_SANDBOX"], runtime = runtime, "sandbox"
        self.short_timeout_s = 5 if self.on_tables else 20
        """Long enough for an honest agent on a busy machine."""
        self.size = 2 if self.on_tables else 1
        """Of the train and gate splits, and the generations. A container costs a second."""
        self._pids = []
        model = {"base_url": provider.base_url, "api_key_env": "CAMPAIGN_KEY", "price": PRICE}
        super().__init__(
            folder,
            files={
                "agent.sh": (_HERE / "agent.sh").read_text(encoding="utf-8"),
                PROMPT: "level-0\n",
                ".gitignore": "*.log\n",
                "skills/unused.py": "",  # A method that edits code wants some on the surface.
            },
            extends=method,
            experiment={"generations": self.size},
            target={"command": ["bash", "agent.sh"], "model": "solver"},
            surface={"include": ["prompts/**", "skills/**"]},
            evaluator={"concurrency": CONCURRENCY, "runtime": runtime},
            models={name: {"name": name, **model} for name in ("solver", "mutator")},
            operators=_ADJUSTED.get(method, {}),
        )
        self.write_tasks()
        self.document = read_document(self.recipe)
        self.has_gate = not self.operators_of("search")
        records = self.operators_of("record")
        self.change(operators={"record": [*records, "saboteur.py:Idle", "saboteur.py:IdlePerTask"]})
        self.sabotage(None)

    def write_tasks(self, sealed=1):
        rows = _rows(self.size, sealed)
        if self.on_tables:
            self.write("tasks.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
            return
        for row in rows:
            task = f"tasks/{row['id']}"
            self.write(f"{task}/instruction.md", row["input"])
            self.write(
                f"{task}/task.toml",
                f'[metadata]\nsplit = "{row["split"]}"\n[environment]\ndocker_image = "{IMAGE}"\n'
                + self._network,
            )
            verifier = (
                f"#!/bin/sh\ncat /tmp/answer | grep -c yes >/logs/verifier/reward.txt # {CANARY}"
            )
            self.write(f"{task}/tests/test.sh", verifier).chmod(0o755)
        (self.folder / "tasks.jsonl").unlink(missing_ok=True)
        self.change(tasks={"path": "tasks"})

    def operators_of(self, slot):
        written = self.document["operators"].get(slot, [])
        entries = written if isinstance(written, list) else [written]
        return [{"use": each} if isinstance(each, str) else each for each in entries]

    def sabotage(self, order):
        source = (_HERE / "saboteur.py").read_text(encoding="utf-8")
        self.write("saboteur.py", source.replace("ORDER = None", f"ORDER = {order!r}"))

    def trials_of(self, candidate):
        with rsihub.open(self.workspace) as workspace:
            return [each for each in workspace.trials if each.tree == workspace.tree(candidate)]

    def launch(self, point=None, act=None):
        run = Run(self.folder, self._env, self.guard, point, act)
        self._pids.append(run.pid)
        return run

    def expect(self, run, *statuses):
        """Its output, once it has ended with one of the statuses and left nothing running."""
        status, output = run.end()
        assert status in statuses, f"exit status {status}: {output[-1500:]}"
        assert "Traceback" not in output, output[-1500:]
        assert KEY not in output, "the key was printed"
        deadline = time.monotonic() + 60
        while left := [*_commands_with(str(self.folder)), *self.temporary.iterdir()]:
            assert time.monotonic() < deadline, f"left behind: {left}"
            time.sleep(0.05)
        return output

    def finish(self, openings=1):
        """Run or resume to the end. Returns the status."""
        self.expect(self.launch(), 0)
        return self.settled(openings)

    def settled(self, openings=1):
        """The status of a run that has ended, once what always must hold has been checked."""
        with rsihub.open(self.workspace) as workspace:
            status, audit = workspace.status(), workspace.verify()
            steps = [each.event for each in workspace.ledger.entries(events.Stepped)]
        assert audit.ok, audit.problems
        assert status.state == "finished" and status.sealed, status.message  # noqa: PT018
        assert status.sealed.opened == openings, "the sealed split was opened again"
        places = [(step.candidate, step.index) for step in steps]
        assert len(set(places)) == len(places), "a finished step was repeated"
        assert status.cost.calls >= len(self.provider.billed), "a paid call was not counted"
        shown = [each for each in self.provider.requests if not is_agents(each)]
        assert CANARY not in json.dumps(shown), "held-out text reached the mutating model"
        stored = (path.read_bytes() for path in self.workspace.rglob("*") if path.is_file())
        assert not any(KEY.encode() in content for content in stored), "the key was stored"
        assert not self._containers(), "a container was left behind"
        return status

    def plan(self):
        with _PARSING:
            return prepare(load_recipe(self.recipe))

    def most_trials(self):
        return most_trials(self.plan())

    def key_is_on_a_command_line(self):
        return bool(_commands_with(KEY))

    def _containers(self):
        if self.on_tables:
            return []
        import docker

        with closing(docker.from_env().api) as api:
            every = api.containers(all=True, filters={"label": "rsihub.trial"})
        ours = [f"-{pid}-" for pid in self._pids]
        return [
            each["Id"]
            for each in every
            if each["State"] != "removing" and any(pid in each["Names"][0] for pid in ours)
        ]


def _rows(size, sealed):
    for split, count in {"train": size, "gate": size, "sealed": sealed}.items():
        for number in range(1, count + 1):
            text = f"{'open' if split == 'train' else CANARY} {split} {number}"
            yield {"id": f"{split}-{number}", "input": text, "expected": "yes", "split": split}


def _commands_with(text):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if text.encode() in (command := Path("/proc", pid, "cmdline").read_bytes()):
                found.append(command)
    return found
