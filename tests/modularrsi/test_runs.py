import itertools
import re
import tomllib

import pytest
import tomli_w

import rsihub
from rsihub.cli.init import init
from rsihub.testing import Say, ScriptedModel, prompts

# A shell agent with variants. It uses the forced ones, or else the last, and passes a task if
# the task is a word of one that it uses.
AGENT = r"""read -r task; found=no
for module in m/*; do
    path=$(echo "$RSIHUB_VARIANTS" | grep "^$module/" || grep -L retired "$module"/*.sh | tail -1)
    echo "variant chosen: $path" >&2; echo "variant called: $path" >&2
    . "./$path"; grep -qw "$task" "$path" && found=yes
done; echo $found
"""
EDITS = {
    "gepa": [],
    "aevolve": [("create", {"path": "prompts/system.md", "content": "Be better."})],
    "ahe": [("create", {"path": "prompts/system.md", "content": "Be better."})],
    "hyperagents": [("shell", {"command": "grep Proposal $RSIHUB_EVIDENCE/*.md >> prompt.md"})],
}
BASE = "m/a/baseline.sh"


def variant(words="", *tags):
    return "\n".join(["# variant: v", *(f"# {tag}" for tag in tags), f": {words}", ""])


def modify(prompt):
    return {"action": "modify", "target": re.search(r"- (m/\w/baseline.sh)", prompt)[1]}


def add(prompt):
    return {"action": "add"}


@pytest.fixture
def chain(scripted):
    def make(model, files=None, select=None, **operators):
        modules = {"modules": {"a": ["m/a/**"], "b": ["m/b/**"]}, "only": ["a"], "epochs": 1}
        seed = {"agent.sh": AGENT, BASE: variant("t1"), "m/b/baseline.sh": variant()}
        return scripted(
            model,
            extends="modularrsi",
            files=seed | (files or {}),
            experiment={"generations": 100},
            surface={"include": ["m/**"]},
            operators={"select": modules | (select or {}), "rollout": {"k": 2}, **operators},
        )

    return make


def initialised(folder, method, server):
    table = folder / "tasks.csv"
    table.write_text("input,expected,split\na,A,train\nb,B,gate\nc,C,sealed\n")
    options = ["--method", method, "--model", "m", "--base-url", server.base_url]
    init([str(folder / "own"), "--tasks", str(table), *options], standalone_mode=False)
    return folder / "own/recipe.toml"


def fates(run):
    return [each.reason or each.status for each in run.status().candidates[1:-1]]


def exported(run, candidate, folder):
    run.export(folder / candidate, candidate)
    return {p.name: p.read_text() for p in (folder / candidate / "m/a").iterdir()}


def test_both_lanes_start_from_one_parent_and_novelty_lands_on_the_incumbent(
    chain, script, tmp_path
):
    def edit(prompt):
        return {"m/a/added.sh": variant("t4")} if "Add a new" in prompt else {BASE: variant("t2")}

    class Looking(script):
        def __call__(self, body):
            last = body["messages"][-1]["content"]
            if "Add a new" in last and not views:
                views.append(None)
                look = [("view", {"path": BASE})]
                return Say(tool_calls=[*super().__call__(body).tool_calls, *look])
            if views == [None]:
                views[0] = last
            return super().__call__(body)

    views = []
    model = Looking(route=lambda p: add(p) if "Task t4" in p else modify(p), edit=edit)
    run = chain(model).run()

    assert [each.parents for each in run.status().candidates[1:3]] == [("c0",), ("c1",)]
    assert exported(run, "c2", tmp_path) == {
        "baseline.sh": variant("t2"),
        "added.sh": variant("t4"),
    }
    assert ": t1" in views[0]
    assert all(f"Task {task}" in model.asked["edit"][0] for task in ("t2", "t3"))
    assert "Kept.\nIts editor said: Do better." in model.asked["edit"][1]
    assert len(model.asked["diagnose"]) == 3
    assert "final harness is c2" in run.status().candidates[-1].detail


def test_a_conflict_between_the_lanes_and_a_taken_niche_are_rejected(chain, script):
    edits = iter(
        [
            {BASE: variant("t1 t2", "niche: size=long"), "m/a/shared.txt": "one"},
            {"m/a/added.sh": variant(), "m/a/shared.txt": "two", "m/a/x.json": "{"},
            {"m/a/added.sh": variant("", "niche: Size = long")},
        ]
    )
    model = script(
        route=lambda p: modify(p) if "Task t2" in p else add(p), edit=lambda _: next(edits)
    )
    candidates = chain(model, select={"epochs": 2}).run().status().candidates

    assert "Both lanes changed m/a/shared.txt" in candidates[2].detail
    assert not model.asked["repair"]
    assert f"m/a/added.sh has the niche of {BASE}" in candidates[3].detail


def test_each_check_has_its_own_bounded_repairs(chain, script):
    crashes = (variant(f"{n}; echo boom >&2; exit 1") for n in itertools.count())
    repairs = iter([{"m/a/x.json": "{,"}, {"m/a/x.json": "{}"}])
    model = script(
        route=modify,
        edit=lambda _: {BASE: next(crashes), "m/a/x.json": "{"},
        repair=lambda _: next(repairs, None) or {BASE: next(crashes)},
    )
    child = chain(model).run().status().candidates[1]

    assert ["boom" in p.split("## The error")[1] for p in model.asked["repair"]] == [0, 0, 1, 1]
    assert child.detail.startswith("modularrsi.execution: The agent crashed")


@pytest.mark.parametrize(("verdict", "edits"), [("proposal", 1), ("implementation", 2)])
def test_a_proposal_that_review_rejects_is_not_built_again(chain, script, verdict, edits):
    model = script(
        route=modify,
        edit=lambda _: {BASE: variant("t2")},
        review=lambda _: {"verdict": verdict, "critique": "Tuned to one task."},
    )
    run = chain(model, select={"epochs": 2}).run()

    assert fates(run) == ["invalid", "skipped"]
    assert len(model.asked["edit"]) == edits
    assert ("Tuned to one task." in model.asked["edit"][-1]) is (edits == 2)
    assert not re.search("score 0|<expected>|<feedback>", model.asked["review"][0])


def test_a_variant_that_does_worse_is_retired_by_the_next_child(chain, script, tmp_path):
    model = script(
        route=add,
        edit=lambda _: {"m/a/worse.sh": variant()},
        diagnose=lambda p: script.finding("" if "worse.sh" in p else "Add one."),
    )
    run = chain(model, {BASE: variant("t1 t2 t3")}, {"epochs": 2}).run()

    assert fates(run) == ["accepted", "skipped", "accepted"]
    assert exported(run, "c3", tmp_path)["worse.sh"] == variant("", "status: retired")
    assert any("then a run that passed\n" in prompt for prompt in model.asked["diagnose"])


def test_a_finding_waits_out_a_failed_comparison_and_follows_a_replaced_target(chain, script):
    comparisons, numbers = iter(["unreadable"]), itertools.count()
    edits = iter([{"m/a/heir.sh": variant("t1", "supersedes: baseline")}, "No edit."])
    model = script(
        diagnose=lambda p: script.finding("" if "heir.sh" in p else "Rewrite it."),
        route=lambda _: {"action": "replace", "target": BASE, "behaviour": f"{next(numbers)}."},
        same=lambda p: next(comparisons, None) or script().same(p),
        successor=lambda _: {"closed": False},
        edit=lambda _: next(edits),
    )
    run = chain(model, select={"epochs": 2}, analyze={"contrast": False}).run()

    assert fates(run) == ["accepted", "unchanged"]
    assert [p.count("Suggested change") for p in model.asked["edit"]] == [1, 2]
    assert len(model.asked["same"]) == 2
    assert "# supersedes: m/a/heir.sh" in model.asked["edit"][1]


@pytest.mark.thorough
def test_integration_merges_equivalent_variants_and_keeps_modes_and_links(chain, script, tmp_path):
    def edit(prompt):
        module = re.search(r"files that match: `(m/\w)", prompt)[1]
        command = f"cd {module}; printf '{variant('t1')}' > twin.sh; chmod +x twin.sh notes"
        command += "; ln -sf ./twin.sh link.json"
        return Say(tool_calls=[("shell", {"command": command})])

    model = script(
        diagnose=lambda p: script.finding("" if "`integration`" in p else "Add one."),
        route=add,
        edit=edit,
        merge=lambda _: {"m/a/twin.sh": variant("t1", "supersedes: baseline")},
    )
    run = chain(model, {"m/a/notes": "", "m/b/notes": ""}, {"only": []}).run()

    assert fates(run) == ["accepted", "accepted", "accepted", "skipped", "accepted"]
    assert "supersedes" in exported(run, "c5", tmp_path)["twin.sh"]
    assert all((tmp_path / "c5/m/b" / name).stat().st_mode & 0o100 for name in ("twin.sh", "notes"))
    assert (tmp_path / "c5/m/b/link.json").readlink().name == "twin.sh"


def test_the_program_check_has_what_the_targets_setup_made(chain, script):
    model = script(route=modify, edit=lambda _: {BASE: variant("t2")})
    check = {"use": "modularrsi.program", "command": ["test", "-e", "installed"], "repairs": 0}
    made = chain(model, validate=check)
    made.change(target={"setup": ["touch", "installed"]})

    assert made.run(1).status().candidates[1].status == "accepted"


def test_joint_evolution_of_plain_files_stops_when_reviews_give_no_verdict(scripted, script):
    words = (f"word{n}" for n in itertools.count())
    model = script(
        edit=lambda _: {"prompt.md": next(words), "notes.md": "both"}, review=lambda _: "Fine."
    )
    select = {"modules": {"p": ["prompt.md"], "n": ["notes.md"]}, "joint": True, "window": 1}
    made = scripted(
        model,
        extends="modularrsi",
        files={"notes.md": ""},
        surface={"include": ["*.md"]},
        operators={"select": select},
    )
    candidates = made.run(100).status().candidates

    assert [each.status for each in candidates[1:]] == ["accepted", "accepted", "closed"]
    assert "too many reviews gave no verdict" in candidates[-1].detail
    assert not model.asked["route"]


@pytest.mark.parametrize("contrast", [True, False])
def test_the_analyzer_feeds_another_methods_mutator(scripted, script, contrast):
    rewrites = []
    model = script(
        diagnose=lambda _: script.finding("Name every task."),
        solve=lambda prompt, _: rewrites.append(prompt) or f"t{len(rewrites) + 1} g1",
    )
    analyze = {"use": "modularrsi.contrast", "contrast": contrast}
    made = scripted(model, files={"prompt.md": "t1"}, operators={"analyze": analyze})

    assert made.run(2).status().champion == "c1"
    assert "Proposal: Name every task." in rewrites[0]
    assert any("then a run that passed\n" in each for each in model.asked["diagnose"]) is contrast
    assert not any("<expected>" in each for each in model.asked["diagnose"])


@pytest.mark.parametrize("method", EDITS)
@pytest.mark.thorough
def test_the_analyzer_and_the_reviewer_work_in_each_methods_recipe(script, tmp_path, method):
    def solve(prompt, messages):
        if "Proposal: Do better." not in str(messages) and "There is a program" not in prompt:
            return "no"
        if messages[-1]["role"] == "tool":
            return "Done."
        return Say("```\nBe better.\n```", tool_calls=EDITS[method])

    model = script(solve=solve, review=lambda _: {"verdict": "proposal", "critique": "Tuned."})
    with ScriptedModel(model) as server:
        recipe = initialised(tmp_path, method, server)
        own = rsihub.check(recipe).recipe.document
        for slot, name in (("analyze", "modularrsi.contrast"), ("validate", "modularrsi.review")):
            bound = own["operators"].get(slot, [])
            own["operators"][slot] = [name, *(bound if isinstance(bound, list) else [bound])]
        own["experiment"]["generations"] = 1
        recipe.write_text(tomli_w.dumps(own))
        child = rsihub.run(recipe, tmp_path / "run").status().candidates[1]

    assert child.detail == "modularrsi.review: Tuned."


def test_the_reviewer_rejects_another_methods_edit_that_names_a_task(scripted, script):
    made = scripted(
        script(), operators={"mutate": prompts("refund-17", "g1"), "validate": "modularrsi.review"}
    )
    tasks = made.folder / "tasks.jsonl"
    tasks.write_text(tasks.read_text().replace('"id": "t1"', '"id": "refund-17"'))
    status = made.run(2).status()

    assert 'It names the task "refund-17"' in status.candidates[1].detail
    assert status.champion == "c2"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"experiment": {"parallel": 2}}, "parallel = 1"),
        ({"operators": {"select": {"only": ["c"]}}}, '`only` names "c"'),
        ({"operators": {"select": {"modules": {"a": ["lost/**"]}}}}, 'to the module "a"'),
        ({"operators": {"select": {"modules": {"a": ["m/**"]}, "only": []}}}, "Keep it in one"),
        ({"operators": {"analyze": {"same_prompt": "agent/prompt.md"}}}, "lacks {{changes}}"),
    ],
)
def test_check_explains_a_recipe_that_cannot_work(chain, script, change, message):
    made = chain(script())
    made.change(**change)

    with pytest.raises(rsihub.UsageError, match=re.escape(message)):
        rsihub.check(made.recipe)


@pytest.mark.thorough
def test_progress_shows_the_schedules_length_and_diagnoses_without_a_verdict(chain, script):
    done = chain(script(diagnose=lambda _: "Hard to say.")).cli()

    assert re.search(r"\[1/6\] c1 .* no verdict: 3", done.stderr)


@pytest.mark.thorough
def test_the_seed_of_init_composes_its_variants_on_a_table(script, tmp_path):
    def solve(task, messages):
        if messages[-1]["role"] == "tool":
            return messages[-1]["content"].split()[0]
        return Say(tool_calls=[("shell", {"command": f"echo {task}"})])

    loud = "modules/observation/loud.py"
    code = "# variant: Loud.\ndef {}(harness, result):\n    return result['output'].upper()\n"
    model = script(
        solve=solve,
        diagnose=lambda p: script.finding("Shout." * ("`observation`" in p and loud not in p)),
        route=add,
        edit=lambda _: {loud: code.format("misnamed")},
        repair=lambda _: {loud: code.format("render")},
        compose=lambda _: loud,
    )
    with ScriptedModel(model) as server:
        recipe = initialised(tmp_path, "modularrsi", server)
        own = tomllib.loads(recipe.read_text())
        own.setdefault("operators", {})["select"] = {"epochs": 1}
        recipe.write_text(tomli_w.dumps(own))
        status = rsihub.run(recipe, tmp_path / "run").status()

    assert "needs a function `render`" in model.asked["repair"][0]
    assert (status.champion, status.sealed.champion) == ("c3", 1)
    assert "final harness is c3" in status.candidates[-1].detail
    # Once for the gate, the sealed split, and the three trials of the train task.
    assert len(model.asked["compose"]) == 3


def test_a_window_is_routed_and_clustered_in_two_calls_as_pair_by_pair(chain, script):
    # Changes are the same intervention if they have the same first word.
    ideas = ["Check a", "Plan a", "Check b", "Check a", "Retry a"]
    ideas += ["Plan b", "Check c", "Plan a", "Check d", "Retry b"]

    def same(prompt):
        kinds = [text.split()[0] for text in script.numbered(prompt).values()]
        firsts = {n: kinds.index(kind) + 1 for n, kind in enumerate(kinds, 1)}
        return {"same_as": {n: first if first < n else None for n, first in firsts.items()}}

    model = script(
        diagnose=lambda p: script.finding(ideas[int(re.search(r"Task t(\d+)", p)[1]) - 1]),
        route=modify,
        same=same,
        edit=lambda _: {BASE: variant("t2")},
    )
    made = chain(model, {BASE: variant()}, rollout={"k": 1})
    rows = [(f"t{n}", "train") for n in range(1, 11)] + [("g1", "gate"), ("s1", "sealed")]
    lines = "".join(f"{name},{name},yes,{split}\n" for name, split in rows)
    made.write("tasks.csv", f"id,input,expected,split\n{lines}")
    made.change(tasks={"path": "tasks.csv"})
    run = made.run()

    assert run.show("c1").steps[2].result["data"]["tasks"] == ["t1", "t3", "t4", "t7", "t9"]
    calls = {kind: len(asked) for kind, asked in model.asked.items() if asked}
    assert calls == {"diagnose": 10, "route": 1, "same": 1, "edit": 1, "review": 1}
    assert len(script.numbered(model.asked["same"][0])) == len(set(ideas))


@pytest.mark.parametrize("staged", [False, True])
def test_the_champion_is_the_integrated_harness_whatever_the_gate_says(chain, script, staged):
    def edit(prompt):
        module = re.search(r"files that match: `(m/\w)", prompt)[1]
        return {f"{module}/baseline.sh": variant("t1" if module == "m/a" else "t2")}

    model = script(
        diagnose=lambda p: script.finding("" if "`integration`" in p else "Mend it."),
        route=modify,
        edit=edit,
    )
    stage = {"use": "hyperagents.staged", "stages": [{"size": 4, "threshold": 1}]}
    made = chain(model, {BASE: variant("g1")}, {"only": []}, validate=[stage] * staged)
    run = made.run()

    assert run.champion.parents == ("c1", "c2")
    assert (run.candidates[0].score, run.champion.score) == (0.25, None if staged else 0)
    assert run.verify().ok
