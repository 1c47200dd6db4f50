"""A task whose sidecar plays a customer with a model, as tau3's does."""

import pytest

from rsihub.testing import Say, ScriptedModel

pytestmark = pytest.mark.extras

COMPOSE = """
services:
  customer:
    image: python:3.11-slim-bookworm
    command: [python3, /customer.py]
    volumes: ["./customer.py:/customer.py"]
    environment: ["OPENAI_API_KEY=${OPENAI_API_KEY}", "OPENAI_BASE_URL=${OPENAI_BASE_URL}"]
    stop_grace_period: 1s
"""
CUSTOMER = """
import os, socket, urllib.request

server = socket.create_server(("", 8000))
while True:
    key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with server.accept()[0] as caller:
        caller.sendall(urllib.request.urlopen(urllib.request.Request(url, b"{}", key)).read())
"""
TEST = """until cat </dev/tcp/customer/8000 >/said; do sleep 0.2; done
grep -q "My card" /said; echo $((1 - $?)) >/logs/verifier/reward.txt"""


def test_a_tasks_own_model_is_paid_from_the_budget(harbor, tasks, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    files = {"environment/docker-compose.yaml": COMPOSE, "environment/customer.py": CUSTOMER}
    needs = 'env.OPENAI_API_KEY = "${OPENAI_API_KEY}"\nenv.OPENAI_BASE_URL = "${OPENAI_BASE_URL}"'
    for name in "abc":
        tasks.add(name, "true", TEST, environment=needs, files=files)
    with ScriptedModel([Say("My card is lost.", usage=(1000, 0))]) as model:
        price = {"input": 1000, "output": 0}
        run = tasks.experiment(
            {"use": "harbor", "agent": "outside", "task_model": "customer"},
            models={"customer": {"name": "x", "base_url": model.base_url, "price": price}},
        ).run(0)

    assert {trial.score for trial in run.trials} == {1}
    assert run.status().cost.usd == pytest.approx(len(run.trials))
