"""An agent with a strong model, a router and embeddings."""

import sys

import atif
import pytest

import rsihub
from rsihub.observe import Explorer, events
from rsihub.testing import Say, ScriptedModel, prompts

AGENT = """
    import http.client, json, os

    def ask(path, model, **body):
        link = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
        key = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        link.request("POST", "/v1/" + path, json.dumps({"model": model, **body}), key)
        return link.getresponse().status

    hi = [{"role": "user", "content": "Hi"}]
    statuses = [ask("chat/completions", name, messages=hi) for name in ("small", "large", "other")]
    print(*statuses, ask("embeddings", "vectors", input="Hi"))
"""


def project(experiment, provider, **target):
    names = {"answer": ("large", 1000), "router": ("small", 100), "embed": ("vectors", 10)}
    models = {
        table: {"name": name, "base_url": provider.base_url, "price": {"input": usd, "output": 0}}
        for table, (name, usd) in names.items()
    }
    return experiment(
        files={"agent.py": AGENT},
        sizes=(1, 1, 1),
        target={"command": [sys.executable, "agent.py"], **target},
        models=models,
        operators={"mutate": prompts("x")},
    )


def test_each_call_reaches_its_model_and_is_paid_for(experiment, caplog):
    with ScriptedModel([Say("Hi", usage=(1000, 1))]) as provider:
        made = project(experiment, provider, models=["answer", "router", "embed"])
        run = made.run(0)
        trials = len(provider.requests) // 3
        assert trials
        asked = sorted(request["model"] for request in provider.requests)
        assert asked == sorted(["small", "large", "vectors"] * trials)
        assert run.status().cost.usd == pytest.approx(1.11 * trials)
        with Explorer(made.workspace) as explorer:
            stored = explorer.trajectory(next(run.ledger.entries(events.Ran)).event.trajectory)
        steps = atif.Trajectory.model_validate(stored).steps
        assert [step.model_name for step in steps if step.source == "agent"] == ["small", None]
        assert caplog.text.count("asks for the model 'other', and is refused") == 1

        made.change(models={"router": {"name": "tiny"}})
        with pytest.raises(rsihub.UsageError, match=r"target\.models\.router"):
            made.run(0)


def test_with_one_model_the_user_is_told_once(experiment, caplog):
    with ScriptedModel(["Hi"]) as provider:
        project(experiment, provider, model="answer").run(0)
    assert {request["model"] for request in provider.requests} == {"large"}
    assert caplog.text.count("The agent asks for") == 1
    assert "'small', and gets \"large\"" in caplog.text


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"models": ["answer", "ruoter"]}, r'target\.models: .*"router"'),
        ({"models": ["answer", "answer"]}, "could not choose"),
    ],
)
def test_a_list_that_cannot_work_is_refused(experiment, target, message):
    with ScriptedModel(["Hi"]) as provider, pytest.raises(rsihub.UsageError, match=message):
        rsihub.check(project(experiment, provider, **target).recipe)
