"""Every method against the two kinds of provider that chat completions cannot reach."""

import pytest

import rsihub
from benchmarks import composition, seeds
from rsihub import Status
from rsihub.testing import Fail, ScriptedModel


def as_chat(body):
    """As much of a Responses or Messages request as the script reads."""

    def text(content):
        return (
            content if isinstance(content, str) else "".join(it.get("text", "") for it in content)
        )

    def message(item):
        is_result = item.get("type") == "function_call_output" or "'tool_result'" in str(item)
        return {"role": "tool" if is_result else "user", "content": text(item.get("content", ""))}

    system = [{"content": body["system"]}] if "system" in body else []
    tools = [
        {
            "function": {
                "name": it["name"],
                "parameters": it.get("parameters", it.get("input_schema")),
            }
        }
        for it in body.get("tools", ())
    ]
    items = [*system, *body.get("input", body.get("messages"))]
    return {"model": body["model"], "messages": [*map(message, items)], "tools": tools}


@pytest.mark.parametrize("api", [None, "messages"], ids=["no tools in chat", "only Messages"])
@pytest.mark.parametrize(
    "method",
    [pytest.param(m, marks=[pytest.mark.thorough] * (m != "ahe")) for m in composition.METHODS],
)
def test_a_method_completes_a_generation(tmp_path, method, api):
    def script(body):
        if any("function" in tool for tool in body.get("tools", ())):
            return Fail(400, "Function tools are not supported in /v1/chat/completions.")
        return composition.reply(seeds.template(method).prompt_file, as_chat(body))

    with ScriptedModel(script, serves=[api] if api else ()) as model:
        chosen = {"api": api} if api else {}
        models = {name: table | chosen for name, table in composition.models(model).items()}
        tables = {"experiment": {"generations": 1}, "models": models}
        recipe = seeds.write_project(tmp_path, method, "Answer.\n", composition.TASKS, **tables)
        child = rsihub.run(recipe, tmp_path / "run").candidates[1]

    assert child.status in (Status.ACCEPTED, Status.REJECTED), child.detail
