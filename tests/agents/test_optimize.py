import asyncio
import functools
import os
import subprocess
import sys
import tomllib

import pytest

import rsihub
from rsihub.notebook.marks import marks_of

SPLITS = ["train"] * 2 + ["gate"] * 2 + ["sealed"] * 10
ROWS = [
    {"id": 7, "input": f"ticket {n}", "teams": {"billing"}, "split": split}
    for n, split in enumerate(SPLITS)
]
FEW = [{"input": f"ticket {n}", "expected": "billing"} for n in range(4)]


@pytest.fixture
def optimize(router):
    def call(prompt, examples, generations=0, **settings):
        settings.setdefault("method", "hill_climb")
        recipe = {"experiment": {"generations": generations}}
        endpoint = {"model": "m", "base_url": router.base_url}
        return rsihub.optimize(prompt, examples, recipe=recipe, **endpoint, **settings)

    return call


def test_a_closure_in_a_running_loop_gets_a_verdict_and_the_same_call_resumes(
    optimize, router, capsys
):
    seen = []

    def metric(example, output):
        seen.append(example)
        return output in example["teams"], "Name the <team>."

    async def cell():
        return optimize("Route the ticket.", ROWS, 1, metric=metric)

    result = asyncio.run(cell())
    calls = len(router.requests)

    assert (result.prompt, result.verdict) == ("Answer billing.", "improved")
    assert 0 < result.interval[0] <= result.interval[1] <= 1
    assert all(example in ROWS for example in seen)
    assert "Name the <team>." in str(router.requests)
    assert "[1/1] c1" in capsys.readouterr().err
    assert "<strong>improved: 0.000 to 1.000" in result._repr_html_()
    assert rsihub.open(result.workspace).verify().ok

    assert asyncio.run(cell()) == result
    assert len(router.requests) == calls


def test_a_changed_metric_never_meets_the_old_grades(optimize):
    worth = {"any": 0.25}

    async def metric(example, output):
        return worth["any"]

    first = optimize("Route <b>.", FEW, metric=metric)
    worth["any"] = 0.5
    with pytest.raises(rsihub.UsageError, match=r"metric\.worth: not as when"):
        optimize("Route <b>.", FEW, metric=metric, workspace=first.workspace)
    with pytest.raises(rsihub.UsageError, match="prompt, "):
        optimize("Route it.", FEW, metric=metric, workspace=first.workspace)
    second = optimize("Route <b>.", FEW, metric=metric)

    assert [each.summary.sealed.seed for each in (first, second)] == [0.25, 0.5]
    assert "<b>" not in second._repr_html_()


def test_a_mended_metric_goes_on_in_the_workspace_that_it_failed_in(optimize):
    with pytest.raises(rsihub.RSIHubError) as error:
        optimize("Route.", FEW, metric=lambda example, _: example["nope"], workspace="run")

    assert "KeyError('nope')" in error.value.in_full()
    assert optimize("Route.", FEW, metric=lambda *_: 1, workspace="run").summary.sealed.seed == 1


def test_a_frame_fills_placeholders_and_the_defaults_are_inits(optimize, router):
    import pyarrow

    frame = pyarrow.table({"subject": list("abcd"), "plan": [1, 2, 3, 4], "team": ["x"] * 4})

    result = optimize("{{subject}} on {{plan}}", frame, method=None, budget={"trials": 77})

    assert router.requests[0]["messages"][-1]["content"] in ("a on 1", "b on 2", "c on 3", "d on 4")
    written = tomllib.loads((result.workspace / "project/recipe.toml").read_text(encoding="utf-8"))
    assert written["extends"] == rsihub.default_method()
    # A cap must not make the search longer than it is without one.
    budget = {"trials": 77, "search_trials": written["budget"]["search_trials"]}
    assert rsihub.open(result.workspace).snapshot().document["budget"] == budget


@pytest.mark.parametrize(
    ("examples", "metric", "complaint"),
    [
        ("tasks.csv", "exact", "list of dicts"),
        ([("a", "b")] * 3, "exact", "list of dicts"),
        ([], "exact", "0 tasks"),
        ([{"ticket": "a", "team": "b"}] * 3, lambda *_: 1, 'team. Choose with input="COLUMN"'),
        (FEW, lambda output: 1, "function of"),
    ],
)
def test_bad_arguments_cost_nothing(optimize, router, examples, metric, complaint):
    with pytest.raises(rsihub.UsageError, match=complaint):
        optimize("Route.", examples, metric=metric)
    assert not router.requests


CELL = """
import dataclasses, functools, re

LIMIT, WORDS, PATTERN = 3, {"a", "b", "c"}, re.compile("x+")

@functools.cache
def helper(text):
    return len(text) < LIMIT

@dataclasses.dataclass
class Rule:
    weight: float = 0.5
    def check(self, text):
        return self.weight * any(word in WORDS for word in text if word in {"p", "q", "r"})

rule = Rule()

def metric(example, output, strict=True):
    return helper(output) and rule.check(output) and PATTERN.match(output)
"""


def marks_after(cell):
    scope = {"__name__": __name__}
    exec(cell, scope)
    return marks_of(functools.partial(scope["metric"]), "metric")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("= 3,", "= 4,"), ('"c"', '"d"'), ("x+", "x*"), ("< LIMIT", "> LIMIT")],
        *[("Rule()", "Rule(1)"), ("any(", "all("), ("=True", "=False"), ('"r"', '"s"')],
    ],
)
def test_whatever_a_metric_reaches_is_part_of_it(old, new):
    before = marks_after(CELL)

    assert marks_after(f"\n# moved down\n{CELL}") == before
    assert marks_after(CELL.replace(old, new)) != before


def test_a_metric_is_the_same_after_a_restart():
    script = f"{CELL}\nfrom rsihub.notebook.marks import marks_of\nprint(marks_of(metric, 'm'))"
    said = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}, timeout=60
        )
        for seed in ("1", "2")
    }

    assert len(said) == 1
