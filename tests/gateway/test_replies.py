"""Every row of replies.toml, through the real gateway."""

import json
import time
import tomllib
from pathlib import Path

import pytest

from rsihub.base.errors import FatalError
from rsihub.testing import Raw

pytestmark = pytest.mark.anyio

ROWS = tomllib.loads(Path(__file__).with_name("replies.toml").read_text(encoding="utf-8"))


def reply(row, streamed):
    if streamed and "events" in row:
        events = "".join(f"data: {event}\n\n" for event in row["events"])
        return Raw(events.encode(), "text/event-stream")
    return Raw(row["body"].encode(), status=row.get("status", 200), headers=row.get("headers", {}))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", ROWS)
async def test_a_providers_reply_has_its_right_outcome(rig, name, streamed):
    row, times = ROWS[name], []

    def script(body):
        times.append(time.monotonic())
        gets = {"first": len(times) == 1, "this": "Ours" in str(body), "all": True}
        return reply(row, streamed) if gets[row["to"]] else "Hi"

    async with rig(script) as r:
        question = [{"role": "user", "content": "Ours"}]
        path = row.get("path", "chat/completions")
        status, _ = await r.post(path, messages=question, stream=streamed)
        if row["outcome"] == "stop":
            with pytest.raises(FatalError):
                r.session.raise_failure()
            assert len(times) <= 3
            return
        r.session.raise_failure()

    said = r.session.trajectory()["steps"][-1]["message"]
    if row["outcome"] == "agent":
        assert said != "Hi"
        assert len(times) <= 4
        return
    assert (status, said) == (200, "Hi")
    assert len(times) == (1 if row["outcome"] == "answer" else 2)
    assert r.session.usd == pytest.approx(row.get("usd", 0.02))
    assert row["outcome"] != "wait" or times[1] - times[0] >= 0.2


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])  # Ollama has sent all three.
async def test_streamed_tool_calls_stay_apart_however_they_are_numbered(rig, indexes):
    deltas = []
    for index, name in zip(indexes, "ab", strict=True):
        place = {} if index is None else {"index": index}
        opening = {"id": f"call_{name}", "function": {"name": name, "arguments": '{"x":'}}
        deltas += [place | opening, place | {"function": {"arguments": f'"{name}"}}'}}]
    choices = [*({"delta": {"tool_calls": [it]}} for it in deltas), {"finish_reason": "tool_calls"}]
    row = {"events": [json.dumps({"choices": [it]}) for it in choices]}

    async with rig([reply(row, streamed=True)]) as r:
        await r.post(stream=True)

    calls = r.session.trajectory()["steps"][-1]["tool_calls"]
    assert [(it["function_name"], it["arguments"]["x"]) for it in calls] == [("a", "a"), ("b", "b")]
