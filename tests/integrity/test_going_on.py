"""What changes between two sittings, or between a run and the one that starts from it."""

import shutil
from collections import Counter
from functools import partial

import pytest

import rsihub
from rsihub.testing import AGENT, prompts
from tests.evidence.test_sequential import with_spare_rows
from tests.integrity.test_verify import Forger

NOMINATES = """
    import attrs, rsihub

    @attrs.frozen
    class First:
        @rsihub.hookimpl
        def rsihub_record(self, ctx):
            return rsihub.Annotations(nominate="c1" if ctx.candidate.id == "c1" else None)
"""


def test_a_set_up_that_broke_before_the_sealed_split_gives_no_verdict_until_mended(
    experiment, tmp_path
):
    library = tmp_path / "library"
    library.mkdir()
    # Like a missing package, an empty folder is in no key of an answer.
    check = (
        f"read -r t; case $t in s*) test -d {library}/pkg || {{ echo no pkg >&2; exit 1; }};; esac"
    )
    made = experiment(
        files={"agent.sh": f'{check}; echo "$t" | sh answer.sh', "answer.sh": AGENT},
        target={"read": [str(library)]},
        sizes=(1, 1, 2),
        operators={"mutate": prompts("g1 s1 s2")},
    )
    with pytest.raises(rsihub.FatalError, match="no pkg") as failure:
        made.run()
    assert "no pkg" not in str(failure.value)

    (library / "pkg").mkdir()
    run = made.run()
    sealed = run.status().sealed
    assert (sealed.seed, sealed.champion, sealed.opened, run.verify().problems) == (0, 1, 1, ())


def test_voided_trials_do_not_count_towards_what_the_seed_still_needs(experiment, tmp_path):
    (notes := tmp_path / "notes").touch()
    made = experiment(
        files={"agent.sh": f"grep . {notes} && echo yes"},
        target={"read": [str(notes)]},
        sizes=(1, 4, 1),
        experiment={"generations": 0},
        budget={"trials": 6},
        operators={"mutate": prompts("x")},
    )
    with pytest.raises(rsihub.FatalError, match="gave no answer"):
        made.run()
    notes.write_text("mended", encoding="utf-8")
    with pytest.raises(rsihub.RSIHubError, match="at least trials = 10"):
        made.run()


def test_a_nomination_holds_until_its_method_is_gone_and_a_better_child_is_found(experiment):
    mutate = prompts("g1", "g1 g2", "g1", "g1 g2 g3")
    made = experiment(sizes=(1, 3, 1), operators={"mutate": mutate, "record": ["n.py:First"]})
    made.write("n.py", NOMINATES)
    assert made.run(2).champion.id == "c1"

    made.change(operators={"record": []})
    assert made.run(3).champion.id == "c1"
    run = made.run(4)
    assert (run.champion.id, run.verify().problems) == ("c4", ())


def test_a_run_goes_on_after_the_one_that_it_started_from_has_drawn_more_rows(experiment):
    made = with_spare_rows(experiment)
    made.run(0)
    made.write("next.toml", 'extends = "recipe.toml"\n[experiment]\nstart_from = "workspace"\n')
    paths = made.folder / "next.toml", made.folder / "next"
    first = rsihub.run(*paths).tasks
    made.run(1)
    made.change(experiment={"generations": 0})

    assert rsihub.run(*paths).tasks == first


def test_rows_that_a_comparison_drew_do_not_swell_the_next_runs_sealed_split(experiment):
    made = with_spare_rows(experiment)
    earlier = {task.id for task in made.run(1).tasks["sealed"]}
    made.change(experiment={"start_from": "workspace"}, tasks={"split": {"train": 30}})
    plan = rsihub.check(made.recipe)

    assert len(earlier) > len(plan.tasks["sealed"]) == 6
    assert earlier <= {task.id for task in (*plan.tasks["sealed"], *plan.spare)}


def test_a_row_that_an_earlier_search_saw_is_never_spare(experiment):
    made = with_spare_rows(experiment)
    gate = {task.id for task in made.run(0).tasks["gate"]}
    made.write(
        "s.py",
        """
        import attrs, rsihub

        @attrs.frozen
        class Idle:
            @rsihub.hookimpl
            def rsihub_search(self, ctx):
                raise rsihub.Stop("done")
        """,
    )
    made.change(
        experiment={"start_from": "workspace"},
        tasks={"split": {"gate": 0}},
        operators={"search": "s.py:Idle"},
    )
    spare = {task.id for task in rsihub.check(made.recipe).spare}

    assert (len(spare), spare & gate) == (81, set())


def test_the_advice_keeps_a_raised_budget_from_a_search_that_would_spend_it(experiment):
    made = with_spare_rows(experiment, budget={"trials": 12 + 13 + 12})
    advice = rsihub.report(made.run(50)).sealed.advice
    assert "generations = 1" in advice.text

    made.change(budget={"trials": 37 + advice.trials})
    assert made.run(1).status().sealed.tasks > 6


def test_a_search_that_has_used_its_own_cap_needs_no_such_advice(experiment):
    made = with_spare_rows(experiment, budget={"trials": 12 + 13 + 12, "search_trials": 12 + 13})
    advice = rsihub.report(made.run(50)).sealed.advice

    assert advice.text.endswith("run the same command again.")


@pytest.fixture
def helped(experiment, tmp_path):
    """After one generation. Its agent also knows what `notes` says, and fails if that is empty."""
    (notes := tmp_path / "notes").write_text("g1 g2 g3\n", encoding="utf-8")
    agent = f"grep . {notes} >> prompt.md && sh answer.sh"
    made = experiment(
        files={"agent.sh": agent, "answer.sh": AGENT},
        target={"read": [str(notes)]},
        sizes=(1, 5, 1),
        operators={"mutate": prompts("g4 ", "g4 g5 ")},
    )
    assert scores(made.run(1)) == [0.6, 0.8]
    return made, partial(notes.write_text, encoding="utf-8")


def scores(run):
    return [each.score for each in run.candidates]


@pytest.mark.parametrize("killed_after", [None, "screen", "gate"])
def test_a_child_need_not_beat_a_score_that_could_no_longer_be_had(helped, killed_after):
    def kill(entry):
        if getattr(entry.event, "hook", "") == killed_after:
            raise rsihub.FatalError("killed")

    made, note = helped
    if killed_after:
        made.change(experiment={"generations": 2})
        with pytest.raises(rsihub.FatalError, match="killed"):
            rsihub.run(made.recipe, made.workspace, listeners=[kill])
    note("nothing")
    run = made.run(2)

    assert (scores(run), run.champion.id) == ([0, 0.2, 0.4], "c2")
    assert "40.0% against 20.0%" in run.champion.detail
    assert run.verify(replay=10).problems == ()


def test_a_renewal_is_reported_and_verified_and_what_it_outdated_is_not_replayed(helped):
    made, note = helped
    note("s1")
    with made.run(2) as run:
        remarks = rsihub.report(run).sections()[0].notes
        audit = run.verify(replay=99)

    assert any("gate scores of c0, c1 were measured again" in each for each in remarks)
    assert (audit.problems, audit.replay.trials) == ((), 3 * 5 + 2)
    forger = Forger(made.workspace)
    forger.edit_artifact(forger.find("Renewed", candidate="c0"), "view", status="rejected")
    forger.find("Renewed", candidate="c1")["score"] = 0.3
    assert sorted(each.partition(": ")[2] for each in forger.save().verify().problems) == [
        "c0 was shown to operators with another result",
        "the new score of c1 is not that of its evaluation",
    ]


def test_a_change_that_moves_no_score_costs_one_evaluation(helped):
    made, note = helped
    note("g3 g2 g1")
    gate_trials = Counter(each.candidate for each in made.run(2).trials if each.split == "gate")

    assert gate_trials == {"c0": 5, "c1": 10, "c2": 5}


def test_a_score_that_has_risen_a_little_is_the_one_to_beat(helped):
    made, note = helped
    note("g1 g2 g3 g5")
    run = made.run(2)

    assert (scores(run), run.champion.id) == ([0.6, 1, None], "c1")
    assert Counter(each.split for each in made.run(3).trials)["gate"] == 15


def test_a_change_within_a_sitting_renews_the_scores(helped, monkeypatch):
    def change(entry):
        if type(entry.event).__name__ == "Finished" and entry.event.candidate == "c2":
            note("nothing")

    made, note = helped
    monkeypatch.setattr("rsihub.measure.ground._REST", 0)  # A busy machine would look less often.
    made.change(
        experiment={"generations": 4},
        operators={"mutate": prompts("g4 ", "g4 g5 ", "x ", "g4 g5 g1 ")},
    )
    run = rsihub.run(made.recipe, made.workspace, listeners=[change])

    assert (scores(run), run.champion.id) == ([0, 0.2, 0.4, None, 0.6], "c4")
    assert run.verify().problems == ()


def test_a_score_from_a_change_that_was_put_back_does_not_stand(helped, monkeypatch):
    def change(entry):
        kind, name = type(entry.event).__name__, getattr(entry.event, "candidate", "")
        if name == "c2" and kind in ("Committed", "Finished"):
            note("g1 g2 g3 g4 g5\n" if kind == "Committed" else "nothing")

    made, note = helped
    note("nothing")
    monkeypatch.setattr("rsihub.measure.ground._REST", 0)
    made.change(experiment={"generations": 3}, operators={"mutate": prompts("g4 ", "x ", "y ")})
    run = rsihub.run(made.recipe, made.workspace, listeners=[change])

    assert (scores(run)[:3], run.champion.id) == ([0, 0.2, 0], "c1")


def test_a_change_to_what_the_scorer_reads_regrades_everyone_both_ways(experiment, tmp_path):
    (free := tmp_path / "free").write_text("none\n", encoding="utf-8")
    script = f'if grep -qE -e \'"output": *"yes\' -f {free}; then echo 1; else echo 0; fi'
    made = experiment(
        sizes=(1, 4, 1),
        tasks={"scorer": {"use": "command", "command": ["sh", "-c", script], "read": [str(free)]}},
        operators={"mutate": prompts("g1 g2", "x", "y")},
    )
    assert scores(made.run(1)) == [0, 0.5]
    free.write_text("g1\n", encoding="utf-8")
    assert scores(made.run(2))[:2] == [0.25, 0.5]
    free.write_text("g3\n", encoding="utf-8")
    assert scores(made.run(3))[:2] == [0.25, 0.75]
    free.write_text("none\n", encoding="utf-8")
    run = made.run(4)

    assert (scores(run)[:2], run.openings(), run.verify().problems) == ([0, 0.5], 1, ())


def test_a_verdict_that_was_resumed_after_a_renewal_is_not_opened_again(helped):
    def kill(entry):
        if type(entry.event).__name__ == "Unsealed":
            raise rsihub.FatalError("killed")

    made, note = helped
    made.change(experiment={"generations": 2}, operators={"mutate": prompts("g4 ", "g4 g5 ", "x ")})
    with pytest.raises(rsihub.FatalError, match="killed"):
        rsihub.run(made.recipe, made.workspace, listeners=[kill])
    note("nothing")

    assert [made.run(generations).openings() for generations in (3, 4)] == [2, 2]


def test_a_search_goes_on_after_trials_that_it_had_used_were_voided(helped):
    def spoil(entry):
        if type(entry.event).__name__ == "Began":
            note("")

    made, note = helped
    made.write(
        "s.py",
        """
        import attrs, rsihub

        @attrs.frozen
        class Looks:
            @rsihub.hookimpl
            def rsihub_search(self, ctx):
                seed = ctx.archive.seed
                ctx.archive.train_scores(seed)
                ctx.propose(seed, ctx.measure([(seed.tree, task) for task in ctx.train_tasks]))
        """,
    )
    made.change(experiment={"generations": 2}, operators={"search": "s.py:Looks"})
    made.workspace = made.folder / "driven"
    with pytest.raises(rsihub.FatalError):
        rsihub.run(made.recipe, made.workspace, listeners=[spoil])
    with pytest.raises(rsihub.FatalError, match="The seed gave no answer"):
        made.run(3)
    note("g1 g2 g3\n")
    run = made.run(4)

    assert (len(run.candidates), run.verify().problems) == (5, ())


def test_a_champion_that_a_bad_change_deposed_returns_when_that_is_mended(experiment, tmp_path):
    (notes := tmp_path / "notes").write_text("g1 g2 g3 g4\n", encoding="utf-8")
    agent = f"if grep -q use prompt.md; then cat {notes}; else echo g1; fi > new; mv new prompt.md"
    made = experiment(
        files={"agent.sh": f"{agent}; sh answer.sh", "answer.sh": AGENT},
        target={"read": [str(notes)]},
        sizes=(1, 5, 1),
        operators={"mutate": prompts("use", "x", "y")},
    )
    assert scores(made.run(1)) == [0.2, 0.8]
    notes.write_text("spoilt\n", encoding="utf-8")
    assert made.run(2).champion.id == "c0"
    notes.write_text("g1 g2 g3 g5\n", encoding="utf-8")
    assert made.run(3).champion.id == "c1"


def test_a_verdict_does_not_outlive_a_change_that_moved_the_scores(helped):
    made, note = helped
    made.change(operators={"mutate": prompts("g4 ", "x ")})
    note("nothing")
    run = made.run(2)

    assert (run.champion.id, run.openings()) == ("c1", 2)


def test_an_old_candidate_that_can_no_longer_be_scored_keeps_its_score(experiment, tmp_path):
    (notes := tmp_path / "notes").write_text("v1\n", encoding="utf-8")
    odd = "grep -q v2 prompt.md && ! grep -q g4 prompt.md && echo odd"
    made = experiment(
        files={"agent.sh": f"cat {notes} >> prompt.md; {odd} || sh answer.sh", "answer.sh": AGENT},
        target={"read": [str(notes)]},
        sizes=(1, 5, 1),
        tasks={"scorer": "picky.py:score"},
        evaluator={"retries": 0},
        operators={"mutate": prompts("g4 ", "g4 g5 ")},
    )
    made.write("picky.py", 'def score(task, answer): return {"yes": 1, "no": 0}[answer.strip()]')
    made.run(1)
    notes.write_text("v2 g1 g2 g3\n", encoding="utf-8")

    assert scores(made.run(2)) == [0, 0.8, 1]


def test_no_trial_goes_to_new_scores_unless_a_child_can_follow(helped):
    made, note = helped
    note("nothing")
    used = rsihub.open(made.workspace).status().trials.run
    made.change(budget={"trials": used + 2 + 7})

    assert made.run(2).status().trials.run == used


def test_no_score_is_replaced_until_the_budget_has_room_for_all(helped):
    made, note = helped
    note("nothing")
    made.change(budget={"trials": rsihub.open(made.workspace).status().trials.run + 5 + 3})
    run = made.run(2)

    assert "budget reached" in run.status().message
    assert (scores(run), run.champion.id) == ([0.6, 0.8], "c1")
    made.change(budget={"trials": 100})
    assert scores(made.run(2)) == [0, 0.2, 0.4]


def test_a_change_that_breaks_the_agent_replaces_no_score(helped):
    made, note = helped
    note("")
    with pytest.raises(rsihub.FatalError, match="c1 gave no answer"):
        made.run(2)

    note("g1 g2 g3\n")
    assert scores(made.run(2)) == [0.6, 0.8, 1]


def test_a_run_goes_on_when_the_one_that_it_started_from_is_gone(experiment):
    made = experiment(sizes=(1, 2, 1), operators={"mutate": prompts("g1", "g1 g2")})
    made.run(1).close()
    recipe = 'extends = "recipe.toml"\n[experiment]\nstart_from = "workspace"\ngenerations = {}\n'
    paths = made.folder / "next.toml", made.folder / "next"
    made.write("next.toml", recipe.format(0))
    rsihub.run(*paths)

    shutil.rmtree(made.workspace)
    made.write("next.toml", recipe.format(2))
    run = rsihub.run(*paths)

    assert (run.seed.score, run.champion.score, run.verify(replay=1).problems) == (0.5, 1, ())
    assert rsihub.check(*paths).inherited.origin.candidate == "c1"
    with pytest.raises(rsihub.UsageError, match="is not a workspace"):
        rsihub.run(paths[0], made.folder / "third")


def test_a_run_begins_anew_after_a_kill_just_before_its_seed_finished(experiment):
    def kill(entry):
        if type(entry.event).__name__ == "Evaluated":
            raise rsihub.FatalError("killed")

    made = experiment(sizes=(1, 1, 1), operators={"mutate": prompts("x")})
    with pytest.raises(rsihub.FatalError, match="killed"):
        rsihub.run(made.recipe, made.workspace, listeners=[kill])
    made.write("agent/prompt.md", "g1")
    run = made.run(0)

    assert (run.champion.score, run.verify().problems) == (1, ())


def test_a_step_that_the_budget_ended_is_made_again_under_a_larger_one(experiment):
    def kill(entry):
        if getattr(entry.event, "hook", "") == "rollout":
            raise rsihub.FatalError("killed")

    made = experiment(sizes=(9, 1, 1), budget={"trials": 5}, operators={"mutate": prompts("g1")})
    with pytest.raises(rsihub.FatalError, match="killed"):
        rsihub.run(made.recipe, made.workspace, listeners=[kill])
    made.change(budget={"trials": 50})
    run = made.run(2)

    assert (run.status().message, len(run.candidates), run.champion.id) == ("", 3, "c1")
