from urllib.parse import urlsplit

import pytest

from benchmarks.real_gain.problems import PROBLEMS
from benchmarks.real_gain.replies import kept
from benchmarks.real_gain.runs import METHODS, Run
from rsihub.testing import ScriptedModel

PROBLEM = PROBLEMS["queues"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.thorough
def test_each_method_keeps_to_its_trials_and_is_not_paid_for_again(method, tmp_path):
    splits = PROBLEM.splits(0, gate=2, sealed=2)
    splits["train"] = splits["train"][:3]
    answers = {row["input"]: row["expected"] for rows in splits.values() for row in rows}

    def reply(body):
        if "grammar" not in body:
            return "```\nKnow it all.\n```"
        prompt, task = (each["content"] for each in body["messages"])
        return answers[task] if "Know it all" in prompt else "none"

    with ScriptedModel(reply) as model:

        def sitting(port=0):
            with kept(model.base_url, tmp_path / "replies.sqlite", port) as url:
                return METHODS[method](Run(tmp_path, PROBLEM, splits, 0, 15, url)), urlsplit(url)

        result, address = sitting()
        calls = len(model.requests)

        assert (result["before"], result["after"]) == (0, 1)
        assert result["trials"] <= 15
        assert sitting(address.port)[0] == result
        assert len(model.requests) == calls
