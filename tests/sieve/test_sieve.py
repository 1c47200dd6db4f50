import signal
from collections import Counter
from random import Random

import pytest
from click.testing import CliRunner

import rsihub
from benchmarks.replay.stand_in import StandIn
from benchmarks.replay.through_the_core import played
from benchmarks.replay.world import EDIT_COST, FURTHER, SIX, World
from benchmarks.simulation import run_with
from rsihub import Remaining, Status
from rsihub.cli.init import init
from rsihub.recipe.load import load_recipe
from rsihub.testing import AGENT, ScriptedModel, shell
from rsihub_demo import Endpoint, write_project

APPENDS = """
    import attrs, rsihub

    @attrs.frozen
    class Append:
        words: tuple[str, ...]
        replace: bool = False

        @rsihub.hookimpl
        def rsihub_mutate(self, ctx):
            ctx.state["made"] = made = ctx.state.get("made", -1) + 1
            word = self.words[made] if made < len(self.words) else f"idle{made}"
            file = ctx.workdir / "prompt.md"
            old = file.read_text()
            if word == "remove" and old:
                first, _, rest = old.partition("\\n")
                file.write_text(rest)
                return rsihub.Mutation(f"remove {first}")
            file.write_text(f"{old.strip()} {word}\\n" if self.replace else f"{old}{word}\\n")
            return rsihub.Mutation(word)
"""


def sieved(experiment, agent, /, *words, replace=False, sizes=(40, 20, 10), **tables):
    mutate = {"use": "ops.py:Append", "words": words, "replace": replace}
    made = experiment(extends="sieve", sizes=sizes, operators={"mutate": mutate}, **tables)
    made.write("ops.py", APPENDS)
    return run_with(agent, made)


def by_thirds(edits, task):
    """`a` and `b` each mend a third of the tasks, and `bad` breaks the third that worked."""
    return ["bad" not in edits, "a" in edits, "b" in edits][int(task[1:]) % 3]


def test_it_keeps_what_helps_and_says_what_each_edit_did(experiment):
    run = sieved(experiment, by_thirds, "a", "bad", "b", experiment={"generations": 6})

    kept = set(run.files()["prompt.md"].decode().split())
    assert kept >= {"a", "b"}
    assert "bad" not in kept
    assert sum(each.status is Status.PROPOSED for each in run.candidates) == 6
    table = rsihub.report(run).tables["edits"]
    rows = {row["change"]: row for row in table.rows}
    assert (rows["a"]["fate"], rows["bad"]["fate"]) == ("kept", "left out")
    assert rows["a"]["low"] > 0 > rows["bad"]["effect"]
    assert table.columns[:3] == ("edit", "fate", "effect")
    assert "sealed verdict" in table.note
    assert run.status().sealed.champion == 1
    pairs = [(each.tree, each.task) for each in run.trials if each.split != "sealed"]
    assert len(pairs) == len(set(pairs)) <= 7 * 20
    assert run.verify().ok


def test_many_idle_edits_do_not_talk_down_the_effect_of_an_earlier_one(experiment):
    def agent(edits, task):
        return int(task[1:]) % 8 > 4 or (int(task[1:]) % 8 in (0, 1) and "a" in edits)

    run = sieved(experiment, agent, "a", budget={"search_trials": 100})

    rows = {row["change"]: row for row in rsihub.report(run).tables["edits"].rows}
    assert len(rows) > 15
    assert rows["a"]["low"] < 25 < rows["a"]["high"]


def test_an_edit_whose_line_a_later_one_removed_is_not_shown_as_kept(experiment):
    run = sieved(experiment, by_thirds, "idle", *"acdefg", "remove", budget={"search_trials": 60})

    fates = {row["change"]: row["fate"] for row in rsihub.report(run).tables["edits"].rows}
    assert (fates["idle"], fates.pop("remove idle")) == ("superseded", "kept")
    kept = {change for change, fate in fates.items() if fate == "kept"}
    assert kept == set(run.files()["prompt.md"].decode().split())


def test_rewrites_of_one_line_are_rivals_and_a_later_one_builds_on_the_winner(experiment):
    words = ("bad", "a", *["b"] * 30)
    run = sieved(
        experiment,
        lambda edits, task: by_thirds(edits, task) and ("a" in edits or "b" not in edits),
        *words,
        replace=True,
        files={"prompt.md": "seed\n"},
        budget={"trials": 200},
    )

    assert run.files()["prompt.md"].split()[:3] == [b"seed", b"a", b"b"]
    assert run.status().trials.run <= 200


def test_an_edit_gets_no_credit_for_the_tasks_that_its_proposer_saw(experiment):
    made = experiment(
        extends="sieve",
        sizes=(12, 0, 2),
        experiment={"generations": 2},
        operators={"mutate": "ops.py:Copy"},
    )
    source = """
        import attrs, rsihub

        @attrs.frozen
        class Copy:
            @rsihub.hookimpl
            def rsihub_mutate(self, ctx):
                with open(ctx.workdir / "prompt.md", "a") as prompt:
                    print(*ctx.rollout.tasks, file=prompt)
                return rsihub.Mutation()
    """
    made.write("ops.py", source)
    run = run_with(lambda edits, task: task in edits, made)

    # Each edit mends a quarter of the train split, and nothing else.
    assert all(
        row["low"] < 0 and row["effect"] < 12 for row in rsihub.report(run).tables["edits"].rows
    )


@pytest.mark.parametrize(
    ("passes", "mutate", "message", "most"),
    [(1, "echo x >> prompt.md", "no train task", 0), (0, "true", "gave no new edit", 20)],
)
def test_with_nothing_to_gain_it_ends_and_leaves_the_budget(
    experiment, passes, mutate, message, most
):
    made = experiment(extends="sieve", budget={"trials": 500}, operators={"mutate": shell(mutate)})
    status = run_with(lambda edits, task: passes, made).status()

    assert message in status.message
    assert (status.champion, status.trials.run) == ("c0", 8)
    assert len(status.candidates) - 1 <= most


def test_a_raised_cap_goes_on(experiment):
    made = experiment(
        extends="sieve",
        sizes=(40, 20, 3),
        budget={"trials": 40},
        operators={"mutate": {"use": "ops.py:Append", "words": ["a"]}},
    )
    made.write("ops.py", APPENDS)
    assert 30 < run_with(by_thirds, made).status().trials.run <= 40
    made.change(budget={"trials": 90})
    assert 80 < run_with(by_thirds, made).status().trials.run <= 90


def test_an_agent_that_broke_between_two_sittings_does_not_use_up_the_cap(experiment, tmp_path):
    (notes := tmp_path / "notes").write_text("t2\n", encoding="utf-8")
    made = experiment(
        extends="sieve",
        sizes=(8, 4, 1),
        files={"agent.sh": f"grep . {notes} >> prompt.md && sh answer.sh", "answer.sh": AGENT},
        target={"read": [str(notes)]},
        budget={"search_trials": 12},
        operators={"mutate": shell("echo g$RSIHUB_GENERATION >> prompt.md")},
    )
    before = made.run().status().trials.run
    notes.write_text("", encoding="utf-8")
    made.change(budget={"search_trials": 100})
    with pytest.raises(rsihub.FatalError, match="gave no answer"):
        made.run()

    assert rsihub.open(made.workspace).status().trials.run == before + 8
    notes.write_text("t2\n", encoding="utf-8")
    made.change(budget={"search_trials": 40})
    run = made.run()
    assert (run.status().trials.run > before + 16, run.verify().problems) == (True, ())


def test_a_cap_that_is_raised_by_a_quarter_buys_new_edits():
    stand_in = CountsTrials(World(SIX[3], 0), 9999)
    stand_in.cap = 400
    stand_in.run()
    before, stand_in.cap = len(stand_in.state["edits"]), 500
    stand_in.run()

    assert len(stand_in.state["edits"]) > before


def test_a_cap_with_no_room_for_an_edit_says_so(experiment):
    run = sieved(experiment, by_thirds, "a", budget={"trials": 8 + 2 * 10})

    assert "no room for an edit. Raise it" in run.status().message


def test_a_task_that_only_other_trees_have_passed_is_still_a_failure(experiment):
    def agent(edits, task):
        return task[0] == "t" if edits else task != "t1"

    run = sieved(experiment, agent, *["trade"] * 40, sizes=(2, 2, 2), budget={"trials": 120})

    assert run.champion.id == "c0"
    assert "gave no new edit" in run.status().message


def test_a_cap_on_the_search_leaves_the_verdict_its_later_looks_and_can_be_raised(experiment):
    def agent(edits, task):
        return next(luck) < 0.5 + 0.2 * ("a" in edits) if task[0] == "s" else "a" in edits

    def searched(most):
        made.change(budget={"search_trials": most})
        return Counter(each.split == "sealed" for each in run_with(agent, made).trials)

    luck = iter(Random(0).random, None)
    mutate = {"use": "ops.py:Append", "words": ["a"]}
    made = experiment(extends="sieve", sizes=(40, 20, 10), operators={"mutate": mutate})
    made.write("ops.py", APPENDS)

    trials = searched(40)
    assert 30 < trials[False] <= 40
    assert trials[True] > 2 * 10
    assert 50 < searched(60)[False] <= 60


def test_a_recipe_that_binds_a_gate_over_it_is_not_searched_by_sieve(experiment):
    made = experiment(extends="sieve", operators={"mutate": shell("true")})
    own = made.write("own.toml", 'extends = "recipe.toml"\noperators.gate = "core.approve"\n')

    operators = load_recipe(own).operators

    assert ([each.name for each in operators["gate"]], operators["search"]) == (
        ["core.approve"],
        (),
    )


def test_after_kills_it_reaches_the_same_lineage(experiment):
    def made():
        return experiment(
            extends="sieve",
            sizes=(12, 6, 2),
            files={"agent.sh": AGENT, "prompt.md": "t2 t4 g6\n"},
            experiment={"generations": 3},
            evaluator={"concurrency": 2},
            operators={
                "mutate": shell("echo g$RSIHUB_GENERATION t1$RSIHUB_GENERATION >> prompt.md")
            },
        )

    unbroken, killed = made().run(), made()
    for mark in ("] c2 ", "] c4 "):
        with killed.start() as process:
            while mark not in (line := process.stderr.readline()):
                assert line
            process.send_signal(signal.SIGKILL)
    run = killed.run()

    assert run.candidates == unbroken.candidates
    assert rsihub.report(run).tables == rsihub.report(unbroken).tables
    assert run.verify().ok


class CountsTrials(StandIn):
    """As the core does under `budget.trials`, where an edit is free."""

    cap, lost_in_round = 120, None

    def remaining(self):
        edits = sum(each.status is Status.PROPOSED for each in self.archive)
        lost = 2 * (self.generation >= (self.lost_in_round or 99))
        return Remaining(trials=self.cap - (self.world.spent - EDIT_COST * edits) - lost)


def test_trials_that_a_kill_wastes_do_not_change_the_plan():
    whole, broken = (CountsTrials(World(SIX[1], 0), 999) for _ in range(2))
    broken.lost_in_round = 3

    assert whole.run() == broken.run()
    assert whole.state["trials"] == broken.state["trials"]


def test_the_benchmarks_stand_in_agrees_with_a_real_run():
    setting = FURTHER[1]
    with played(World(setting, 0), CountsTrials.cap) as (run, champion):
        ordered = sorted(run.tasks[rsihub.Split.GATE], key=lambda task: (task.digest, task.id))
        stand_in = CountsTrials(World(setting, 0), 999, [int(task.id) for task in ordered])

        assert stand_in.run() == champion != ()
        assert len(stand_in.archive) == len(run.candidates)
        ours, theirs = (
            [(row["edit"], row["effect"], row["trials"]) for row in rows]
            for rows in (stand_in.tables["edits"], rsihub.report(run).tables["edits"].rows)
        )
        assert ours == theirs


def test_its_own_proposer_adds_rules_that_combine(experiment):
    def reply(body):
        return "Know g1 g2 s1" if "one short rule" in body["messages"][0]["content"] else "?"

    with ScriptedModel(reply) as model:
        run = experiment(
            extends="sieve",
            files={"prompt.md": "Be brief.\r\n"},
            models={"mutator": {"name": "scripted", "base_url": model.base_url}},
        ).run(3)

    assert run.files()["prompt.md"].startswith(b"Be brief.\r\n- ")
    assert b"- Know g1 g2 s1\r\n" in run.files()["prompt.md"]
    assert run.status().sealed.champion == 0.25


def test_steps_go_on_past_generations_until_the_search_ends(experiment):
    made = experiment(
        extends="sieve",
        sizes=(4, 2, 1),
        operators={"mutate": shell("echo g1 t1 >> prompt.md")},
    )
    first = rsihub.step(made.recipe, made.workspace)

    assert (first.done, first.generations_left) == (False, 0)
    assert any(rsihub.step(made.recipe, made.workspace).done for _ in range(3))


def test_it_is_what_init_and_the_demo_write_unless_the_agent_needs_an_editor_of_code(tmp_path):
    write_project(tmp_path / "demo", Endpoint(name="m", base_url="http://127.0.0.1:1/v1"))
    for template in ("prompt", "tools"):
        CliRunner().invoke(init, [str(tmp_path / template), "--template", template])

    for name in ("prompt", "demo"):
        recipe = load_recipe(tmp_path / name / "recipe.toml")
        assert [each.name for each in recipe.operators["search"]] == ["sieve.search"]
        assert recipe.budget.search_trials > 100  # Or it would spend what the verdict needs.
    assert not load_recipe(tmp_path / "tools/recipe.toml").operators["search"]
