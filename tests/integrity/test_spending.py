import json
import re
import time

import pytest

import rsihub
from rsihub.archive.events import Finished, Started
from rsihub.evidence.workspace.projection import project
from rsihub.testing import Fail, Say, ScriptedModel, prompts, shell

ASKS_MODEL = """
    import http.client, json, os
    connection = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
    body = json.dumps({"messages": [{"role": "user", "content": input()}]})
    key = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    connection.request("POST", "/v1/chat/completions", body, key)
    print(json.load(connection.getresponse())["choices"][0]["message"]["content"])
"""


def paying(experiment, model, **tables):
    """A call of the agent costs $0.10, and one of the mutator $0.40."""
    models = {
        name: {"name": name, "base_url": model.base_url, "price": {"input": usd * 1e5, "output": 0}}
        for name, usd in (("solver", 0.1), ("mutator", 0.4))
    }
    return experiment(
        files={"agent.py": ASKS_MODEL},
        target={"command": ["python3", "-S", "agent.py"], "model": "solver"},
        models=models,
        **{"sizes": (1, 1, 1), "operators": {"mutate": prompts("g1")}, **tables},
    )


def test_a_cap_covers_trials_and_mutations_in_flight(experiment):
    def script(request):
        return Say(f"```\n{time.time()}\n```", delay_s=0.1)

    with ScriptedModel(script) as model:
        made = paying(experiment, model, operators={"mutate": "core.rewrite"}, budget={"usd": 1.5})
        made.change(experiment={"parallel": 4}, evaluator={"concurrency": 4})
        status = made.run(8).status()

    bill = sum(0.4 if each["model"] == "mutator" else 0.1 for each in model.requests)
    assert 1 < bill <= 1.5
    assert (status.cost.usd, status.sealed.opened) == (pytest.approx(bill), 1)
    assert "budget reached" in status.message


@pytest.mark.thorough
def test_a_search_whose_prompts_grow_leaves_the_verdict_enough_dollars(experiment):
    def script(request):
        task, *prompt = request["messages"][0]["content"].split()
        return Say("yes" if int(task[1:]) <= len(prompt) else "no", usage=(1 + len(prompt), 0))

    with ScriptedModel(script) as model:
        grow = {"mutate": shell("echo $RSIHUB_GENERATION >> prompt.md")}
        made = paying(
            experiment,
            model,
            extends="sieve",
            sizes=(30, 0, 15),
            operators=grow,
            budget={"usd": 45},
        )
        asks = ASKS_MODEL.replace("input()", "input() + ' ' + open('prompt.md').read()")
        made.write("agent/agent.py", asks)
        status = made.run().status()

    assert status.sealed.champion > status.sealed.seed
    assert status.cost.usd <= 45


def test_a_reply_without_usage_is_of_unknown_cost_and_stops_a_capped_run(experiment):
    with ScriptedModel(["yes", Say("yes", usage=None)]) as model:
        made = paying(experiment, model, budget={"usd": 5})
        with pytest.raises(rsihub.FatalError, match="`price`"):
            made.run()

    assert str(rsihub.open(made.workspace).status().cost) == "$0.10 plus 1 call of unknown cost"


def test_an_answer_whose_scoring_failed_is_not_paid_for_again(experiment):
    mended = []

    def script(request):
        if request["model"] == "solver":
            return "yes"
        return re.search(r"GRADE-\w+", str(request))[0] + ": 1" if mended else Fail(401)

    with ScriptedModel(script) as model:
        made = paying(experiment, model, tasks={"scorer": "judge"}, budget={"trials": 2})
        with pytest.raises(rsihub.FatalError, match="401"):
            made.run(0)
        assert rsihub.open(made.workspace).status().trials.unscored == 1
        mended.append(True)
        run = made.run(0)

    assert [each["model"] for each in model.requests].count("solver") == 2
    assert (run.seed.score, run.status().trials.run, run.status().trials.unscored) == (1, 2, 0)
    assert run.trials[0].usd == pytest.approx(0.5)
    assert run.verify().ok


def test_the_time_before_a_kill_counts_although_no_event_marks_it(experiment):
    made = experiment(sizes=(1, 1, 1), operators={"mutate": shell("sleep 600")})
    with made.start() as process:
        while "c0 gate" not in process.stderr.readline():
            assert process.poll() is None
        time.sleep(4)
        process.kill()
    made.change(budget={"hours": 2.5 / 3600}, operators={"mutate": prompts("g1")})

    status = made.run().status()

    assert (status.champion, "hours" in status.message) == ("c0", True)


def test_check_gives_the_most_trials_and_the_run_projects_its_total(experiment):
    made = experiment(
        sizes=(3, 2, 1),
        experiment={"generations": 2},
        evaluator={"reuse": False, "early_stop": False, "repetitions": 2},
        operators={"rollout": {"use": "core.train", "size": 1}, "mutate": prompts("g1", "g1 g2")},
    )
    most = json.loads(made.cli("check", "recipe.toml", "--json").stdout)["most_trials"]
    run = made.run()

    assert most == run.status().trials.run == 20
    started = run.ledger.last(Started).event
    projected = [project(started, each.event).trials for each in run.ledger.entries(Finished)]
    assert projected == [16, 19, 20]


def test_a_sealed_trial_that_is_run_again_stays_within_the_cap(experiment):
    with ScriptedModel(["yes", Fail(401), "yes"]) as model:
        made = paying(experiment, model, budget={"trials": 2})
        with pytest.raises(rsihub.FatalError, match="401"):
            made.run(0)
        status = made.run(0).status()
        assert (status.sealed, len(model.requests)) == (None, 2)
        assert "Raise it" in status.message

        made.change(budget={"trials": 3})
        assert made.run(0).status().sealed.opened == 1
