import secrets

import pytest

from benchmarks.container_trials import container_experiment

IMAGE = "python:3.11-slim-bookworm"
PASS = "[ -e /done ]; echo $((1 - $?)) >/logs/verifier/reward.txt"


@pytest.fixture
def harbor(docker_api):
    pytest.importorskip("harbor", reason="needs the second environment: run `make test-extras`")
    return "harbor"


@pytest.fixture(params=["docker", pytest.param("harbor", marks=pytest.mark.extras)])
def runtime(request, docker_api):
    return request.getfixturevalue("harbor") if request.param == "harbor" else "docker"


class Tasks:
    """A folder of tasks whose instructions are scripts, for an agent that is just `bash`."""

    def __init__(self, root):
        self.root, self.folder = root, root / "tasks"
        self.mark = secrets.token_hex(8)

    def add(self, name, script="touch /done", test=PASS, *, toml="", environment="", files=None):
        """By default the task passes if /done exists."""
        image = "" if "environment/Dockerfile" in (files or {}) else f'docker_image = "{IMAGE}"'
        contents = {
            "task.toml": f'{toml}\n[environment]\n{image}\nenv.MARK = "{self.mark}"\n{environment}',
            "instruction.md": f"{script}\n# {name}\n",
            "tests/test.sh": f"#!/bin/bash\n{test}\n",
            **(files or {}),
        }
        (self.folder / name / "environment").mkdir(parents=True)
        for path, text in contents.items():
            (self.folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name / path).write_text(text, encoding="utf-8")

    def experiment(self, runtime="docker", target=None, **tables):
        for number in range(len(list(self.folder.glob("*"))), 3):
            self.add(f"spare-{number}")
        target = {"command": ["bash"], **(target or {})}
        return container_experiment(
            self.root / "run", self.folder, runtime, target=target, **tables
        )

    def containers(self, api, *, having=None):
        """Ours, though others share the daemon. `having` is a file that must be in them."""
        from docker.errors import APIError

        found = []
        for each in api.containers(all=True):
            try:
                if f"MARK={self.mark}" in (api.inspect_container(each)["Config"]["Env"] or ()):
                    if having:
                        list(api.get_archive(each, having)[0])
                    found.append(each["Id"])
            except APIError:
                continue
        return found


@pytest.fixture
def tasks(tmp_path):
    return Tasks(tmp_path)
