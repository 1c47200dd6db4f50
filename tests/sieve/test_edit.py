from random import Random

import pytest

from rsihub import BadReply, Candidate, Status, TrainTask
from rsihub.testing import ScriptedModel, prompts
from rsihub_sieve.alike import nearest
from rsihub_sieve.edit import Edit, _with_lines

PROMPT = "Sort it.\n- one\n- two\n\nTicket: {ticket}\nAnswer:"
EXAMPLE = '- For the input "{}", the right answer is "yes".'
OFFERED = {"c8": "Another edit has it.", "c9": EXAMPLE.format("t2")}


class Draws(Random):
    def __init__(self, kind):
        self.kind = kind

    def choices(self, kinds, weights):
        assert weights[kinds.index(self.kind)]
        return [self.kind]


def test_each_kind_of_edit_changes_only_its_own_lines(experiment):
    cases = [
        (
            "add",
            "- Refunds go\nto billing.",
            PROMPT.replace("two", "two\n- Refunds go to billing."),
        ),
        ("add", "It guessed.\n\n**Rule:** If so, so.", PROMPT.replace("two", "two\n- If so, so.")),
        ("add", "two", PROMPT),
        ("add", OFFERED["c8"], PROMPT),
        ("revise", "Line 2: - uno", PROMPT.replace("one", "uno")),
        ("revise", "**3**: REMOVE", PROMPT.replace("- two\n", "")),
        ("rewrite", "Here:\n````\nNew {ticket}\n````", "New {ticket}\n"),
        ("revise", "7: past the end", None),
        ("add", "word " * 300, None),
    ]
    with ScriptedModel([reply for _, reply, _ in cases]) as model:
        made = experiment(
            files={"prompt.md": PROMPT},
            sizes=(2, 1, 1),
            models={"mutator": {"name": "scripted", "base_url": model.base_url}},
            operators={"mutate": prompts("unused")},
        )
        with made.context("mutate") as ctx:
            for name, summary in OFFERED.items():
                offered = Candidate(id=name, generation=9, status=Status.PROPOSED, summary=summary)
                ctx.archive._learn(offered)

            def edited(kind):
                (file := ctx.workdir / "prompt.md").write_text(PROMPT, encoding="utf-8")
                ctx.random = Draws(kind)
                Edit(file="prompt.md").rsihub_mutate(ctx)
                return file.read_text(encoding="utf-8")

            for kind, _, expected in cases:
                if expected is None:
                    with pytest.raises(BadReply):
                        edited(kind)
                else:
                    assert edited(kind) == expected
            assert edited("examples") == PROMPT.replace("two", f"two\n{EXAMPLE.format('t1')}")
            asked = model.requests[0]["messages"][0]["content"]
            assert ctx.agent.scoring in asked
            assert asked.count("### Task") == asked.count(PROMPT) == 1
    assert len(model.requests) == len(cases)


@pytest.mark.parametrize(
    ("head", "tail"),
    [
        ("Sort it.", "\n"),
        ("Sort it.", "\nTicket: {{text}}\nAnswer:"),
        ("Sort it.", "\n\nTicket: {{text}}\n\n**Answer:** "),
        ("Sort it.\n- Write {team}:", "\n\nTicket:\n\n{{text}}\n"),
    ],
)
def test_a_rule_goes_neither_into_the_task_nor_into_the_answer(head, tail):
    assert _with_lines(head + tail, ["- rule"]) == f"{head}\n- rule{tail}"


def test_tasks_are_alike_by_rare_words_and_by_their_answer():
    rows = ["my PIN is blocked|a", "my pin broke|b", "my fee is high|a", "my card|b", "my rate|b"]
    first, *tasks = (TrainTask(id=row, input=row.split("|")[0], expected=row[-1]) for row in rows)

    assert nearest(first, tasks) == ["my fee is high|a", "my pin broke|b"]
