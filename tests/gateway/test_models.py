import pytest

from rsihub.base.errors import UsageError
from rsihub.gateway import check_models, price_known
from rsihub.gateway.apis import Usage
from rsihub.gateway.prices import cost
from rsihub.recipe.model import Model, Price
from rsihub.testing import ScriptedModel

pytestmark = pytest.mark.anyio


@pytest.fixture
def provider():
    with ScriptedModel(["Hi"]) as provider:
        yield provider


async def test_a_check_makes_no_call_and_names_an_endpoint_that_is_down():
    with ScriptedModel(["Hi"]) as provider:
        models = {"m": Model(name="x", base_url=provider.base_url)}
        await check_models(models)
    assert provider.requests == []
    with pytest.raises(UsageError, match=r"models\.m: .* gives no HTTP reply"):
        await check_models(models)


@pytest.mark.parametrize(
    ("value", "message"),
    [(None, "not set"), (" ", "empty"), ("secret\nmore", "line break"), ("“secret”", "ASCII")],
)
async def test_an_unusable_key_is_named_but_not_shown(provider, monkeypatch, value, message):
    if value is not None:
        monkeypatch.setenv("A_KEY", value)
    with pytest.raises(UsageError, match=message) as error:
        await check_models({"m": Model(name="x", base_url=provider.base_url, api_key_env="A_KEY")})
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    "url",
    [
        "localhost:{}/v1",
        "http://127.0.0.1:{}x/v1",
        "http://[{}",
        "",
        "http://me:secret@127.0.0.1:{}/v1",
        "http://127.0.0.1:{}/v1/chat/completions",
    ],
)
async def test_a_malformed_address_is_named(provider, url):
    with pytest.raises(UsageError, match=r"models\.m: .*base_url") as error:
        await check_models({"m": Model(name="x", base_url=url.format(provider.port))})
    assert "secret" not in str(error.value)


async def test_a_proxy_is_used_for_remote_hosts_only(rig, provider, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{provider.port}")
    monkeypatch.setenv("no_proxy", "other.invalid")
    await check_models({"m": Model(name="x", base_url="http://models.invalid/v1")})
    async with rig(["Direct"]) as r:
        assert (await r.chat()).text == "Direct"


def test_a_price_is_looked_up_only_for_a_known_host():
    assert cost(Model(name="gpt-4o-mini"), Usage(10**6, 10**6)) == pytest.approx(0.75)
    assert not price_known(Model(name="no-such-model"))
    assert not price_known(Model(name="gpt-4o-mini", base_url="https://models.invalid/v1"))


@pytest.mark.parametrize(
    ("settings", "tier", "times"),
    [
        ({"name": "gpt-5.4"}, "priority", 2),
        ({"name": "gpt-5.4"}, "flex", 0.5),
        ({"name": "gpt-5.4", "base_url": "https://ours.openai.azure.com"}, "priority", 2),
        ({"name": "claude-opus-5", "base_url": "https://api.anthropic.com"}, "fast", 2),
        (
            {
                "name": "x",
                "price": Price(input=1, output=1),
                "parameters": {"service_tier": "fast"},
            },
            "priority",
            1,
        ),
    ],
)
def test_the_tier_that_served_a_call_sets_its_price(settings, tier, times):
    model = Model(**settings)
    standard = cost(model, Usage(1000, 100))
    assert cost(model, Usage(1000, 100, tier=tier)) == pytest.approx(times * standard)


def test_writing_to_the_cache_is_priced():
    model = Model(name="claude-sonnet-4-5", base_url="https://api.anthropic.com")
    assert cost(model, Usage(1000, 0, cache_written=1000)) == pytest.approx(1000 * 3.75e-6)


@pytest.mark.parametrize("pinned", [False, True])
async def test_the_caller_chooses_the_form_of_its_reply_whatever_is_pinned(rig, pinned):
    async with rig(["Hi"], timeout_s=1, parameters={"stream": pinned, "background": pinned}) as r:
        assert (await r.chat()).text == "Hi"
        assert (await r.post(stream=True))[1].startswith("data:")
    assert not any(request["background"] for request in r.provider.requests)
