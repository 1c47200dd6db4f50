"""What each method asks of its model in its first two generations, held to `requests/`.

After a change that is meant, run this with RSIHUB_UPDATE_SNAPSHOTS=1 and read the difference.
"""

import itertools
import json
import os
import re
from pathlib import Path

import pytest

import rsihub
from benchmarks import composition, seeds
from rsihub.testing import Say, ScriptedModel

SNAPSHOTS = Path(__file__).with_name("requests")
PROMPT = "Name the team that should get the customer's message. Reply with one label.\n"
TASKS = {
    "t1": ("train", "My card has not arrived yet.", "card_arrival"),
    "t2": ("train", "Why was I charged twice?", "double_charge"),
    "t3": ("train", "I forgot my PIN.", "pin_reset"),
    "HELD-1": ("gate", "HELD: where is my new card?", "card_arrival"),
    "HELD-2": ("gate", "HELD: I was charged again.", "double_charge"),
    "HELD-3": ("sealed", "HELD: the card is late.", "card_arrival"),
}
RULES = ("A late card is card_arrival.", "Being charged twice is double_charge.")
METHODS = ("hill_climb", *composition.METHODS, "hyperagents_guided")


def solve(body):
    """It knows a label once it has been told of it, and otherwise runs into its token limit."""
    told = json.dumps(body["messages"])
    for word, label in {"card": "card_arrival", "charged": "double_charge"}.items():
        if word in body["messages"][-1]["content"].split("Input:")[-1] and label in told:
            return label
    if "PIN" in body["messages"][-1]["content"]:
        return "pin_reset"
    return Say("This message should go to the team that", cut_off=True)


class Editor:
    """Each edit adds the next of RULES to the prompt. It keeps the first request of each talk."""

    def __init__(self, prompt_file):
        self.file, self.edits, self.asked = prompt_file, 0, []

    def __call__(self, body):
        if body["model"] == "small-model":
            return solve(body)
        if any(message["role"] == "assistant" for message in body["messages"]):
            tools = {each["function"]["name"] for each in body["tools"]}
            return Say(tool_calls=[("submit", self.manifest())]) if "submit" in tools else "Done."
        self.asked.append((self.edits, body))
        return self.answer(body["messages"][-1]["content"], RULES[min(self.edits, 1)], body)

    def answer(self, text, rule, body):
        if text.startswith("Below are all"):
            return "The prompt names no labels, so the model explains until it is cut off."
        if text.startswith("Below are the source"):
            return json.dumps({"issue": "List the labels in the system prompt."})
        if text.startswith("Route each"):
            route = {"action": "modify", "target": self.file.replace(".md", ".py")}
            return json.dumps({"routes": dict.fromkeys("123", route)})
        if text.startswith("Review a change"):
            return Say(tool_calls=[("submit", {"verdict": "accept", "critique": ""})])
        if text.startswith("Decide whether"):
            finding = dict.fromkeys(["is_culprit", "would_change_outcome", "fixable_now"], True)
            finding["divergence"] = "Its prompt names no labels, so the model explains."
            finding["suggested_change"] = "List the labels in the system prompt."
            return Say(tool_calls=[("submit", finding)])
        self.edits += 1
        if "tools" in body:
            return Say(tool_calls=[("shell", {"command": f"echo {rule} >> {self.file}"})])
        return f"I named a label.\n```\n{PROMPT}{rule}\n```"

    def manifest(self):
        change = {"id": "label", "type": "new", "description": "Name a label.", "risk_tasks": []}
        change |= {"files": [self.file], "failure_pattern": "No label.", "predicted_fixes": ["t1"]}
        return {
            "changes": [change | {"constraint_level": "prompt", "why_this_component": "Short."}]
        }


def as_text(body):
    parts = [f"======== {each['role']}\n\n{each['content']}" for each in body["messages"]]
    if tools := [each["function"] for each in body.get("tools", ())]:
        lines = (
            "- {name}({}): {description}".format(
                ", ".join(each["parameters"]["properties"]), **each
            )
            for each in tools
        )
        schemas = (json.dumps(each["parameters"]) for each in tools if each["name"] == "submit")
        parts.append("\n".join(["======== tools\n", *lines, *schemas]))
    text = re.sub(r"/[\w./-]*/lane-\w+/work", "/work", "\n\n".join(parts))
    text = re.sub(r"/[\w./-]*/lane-\w+/scratch/[^/]+", "/scratch", text)
    # The seed's code has its own tests, and would make every change to it one to a snapshot.
    code = r"(File: (?:llm|reasoning|library)\.py\n)(`+)\n.*?\n\2\n"
    return re.sub(code, r"\1(left out of this snapshot)\n", text, flags=re.DOTALL) + "\n"


def requests_of(method, folder):
    """By file name, the requests for each of two edits. Of those that open alike, one."""
    template = "prompt" if method == "hill_climb" else method
    editor = Editor(seeds.template(template).prompt_file)
    rows = (
        json.dumps({"id": name, "split": split, "input": text, "expected": label}) + "\n"
        for name, (split, text, label) in TASKS.items()
    )
    with ScriptedModel(editor) as model:
        solver = {"name": "small-model", "parameters": {"max_tokens": 16}}
        recipe = seeds.write_project(
            folder,
            method.removesuffix("_guided"),
            PROMPT,
            "".join(rows),
            agent=seeds.template(template),
            experiment={"generations": 2},
            tasks={"scorer": {"use": "exact", "ignore_case": True}},
            models={
                "solver": solver | {"base_url": model.base_url},
                "mutator": {"name": "strong-model", "base_url": model.base_url},
            },
            operators={"rollout": {"k": 1}} if method == "modularrsi" else {},
        )
        with rsihub.run(recipe, folder / "run") as run:
            assert all(run.show(each.id).changed for each in run.candidates[1:])
    assert "HELD" not in json.dumps([body for _, body in editor.asked])
    texts = {}
    for edit in (0, 1):
        bodies = (body for edits, body in editor.asked if edits - is_review(body) == edit)
        kinds = itertools.groupby(bodies, lambda body: body["messages"][-1]["content"][:25])
        texts[f"{method}-{edit + 1}.txt"] = "\n".join(
            f"################ request {number}\n\n{min(map(as_text, alike))}"
            for number, (_, alike) in enumerate(kinds, 1)
        )
    return texts


def is_review(body):
    return body["messages"][-1]["content"].startswith("Review a change")


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.thorough
def test_the_requests_are_those_that_were_reviewed(method, tmp_path):
    for name, text in requests_of(method, tmp_path).items():
        if os.environ.get("RSIHUB_UPDATE_SNAPSHOTS"):
            (SNAPSHOTS / name).write_text(text, encoding="utf-8")
        assert text == (SNAPSHOTS / name).read_text(encoding="utf-8")
