"""One `[models]` table as an endpoint: its address, its key, and whether it can be reached."""

import asyncio
import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode, urlsplit

from rsihub.base.errors import UsageError
from rsihub.base.records import Data
from rsihub.gateway.apis import MESSAGES, Api
from rsihub.gateway.conversion import DIALECTS, Dialect, uses_tools
from rsihub.gateway.credentials import UNTRUSTED, read_headers, read_key, trust
from rsihub.gateway.throttle import Throttle
from rsihub.recipe.model import Model

_BEST_APIS = {"api.openai.com": "responses", "api.anthropic.com": "messages"}
_AZURE = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_CHECK_S = 15
_BUSY_S = 2


def is_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        if host.rpartition(".")[2] == "localhost":
            return True
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


class Provider:
    """Raises UsageError for a table that cannot work."""

    def __init__(self, name: str, model: Model) -> None:
        self.table = name
        self.label = f"models.{name}"
        self.model = model
        self._check_url()
        self._url = urlsplit(model.base_url)
        self._host = self._url.hostname or ""
        self._azure = self._host.endswith(_AZURE)
        self._official = model.usual_key_env is not None
        self.key_env = model.api_key_env or model.usual_key_env
        self._key = read_key(self.label, self.key_env)
        self._headers, borrowed = read_headers(self.label, model)
        self._secrets = sorted(filter(None, {self._key, *borrowed}), key=len, reverse=True)
        self.trust = trust() if self._url.scheme == "https" else True
        # Several providers serve Messages, and nothing else, under this path.
        beside = self._url.path.rstrip("/").removesuffix("/v1").endswith("/anthropic")
        self._only_api = model.api or ("messages" if beside else None)
        self.for_tools: Dialect | None = None
        """Where it has been found to take the tools that it refuses in chat."""
        self.proxy = self._find_proxy()
        self.throttle = Throttle()
        self.takes_stream_options = True
        self.misnamed = False
        """The user has been told that an agent asked for a model that it does not get."""

    def _check_url(self) -> None:
        url = self.model.base_url
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.port != 0
            valid = valid and bool((parts.hostname or "").encode("idna"))
        except ValueError:
            valid = False
        if valid and "@" in parts.netloc:
            raise UsageError(
                f"{self.label}: base_url holds a user name or password. "
                "Put the key in a variable, and name that in api_key_env."
            )
        if not valid or re.search(r"[\s\x00-\x1f]", url):
            raise UsageError(
                f"{self.label}: base_url {url!r} is not an HTTP address. "
                'Write it like "https://api.openai.com/v1" or "http://localhost:8000/v1".'
            )
        if ending := re.search(r"/(chat/completions|responses|messages)/?$", parts.path):
            raise UsageError(f'{self.label}: remove "{ending[0]}" from the end of base_url.')

    def _find_proxy(self) -> str | None:
        from urllib.request import getproxies, proxy_bypass

        if is_loopback(self.model.base_url) or proxy_bypass(self._url.netloc):
            return None
        proxies = getproxies()
        proxy = proxies.get(self._url.scheme) or proxies.get("all")
        return proxy if not proxy or "://" in proxy else f"http://{proxy}"

    def dialect(self, chat: Data, *, any_api: bool) -> Dialect | None:
        """What a chat request is converted to, if anything.

        Where chat is served too, that is only for a caller who takes `any_api`.
        """
        if self._only_api:
            return DIALECTS.get(self._only_api)
        if not any_api:
            return None
        best = DIALECTS.get(_BEST_APIS.get(self._host, ""))
        if uses_tools(chat):
            return best or self.for_tools
        return best if best and best.says_all_of({**chat, **self.model.parameters}) else None

    def url(self, path: str, query: Mapping[str, str]) -> str:
        base = self._url.path.rstrip("/")
        if self._azure and base in ("", "/openai"):
            base = "/openai/v1"
        # Anthropic's clients add the version themselves, so its base URLs are given without it.
        if (self._official or path.startswith(MESSAGES.path)) and not base.endswith("/v1"):
            base += "/v1"
        merged = urlencode({**query, **dict(parse_qsl(self._url.query))})
        return self._url._replace(path=f"{base}/{path}", query=merged, fragment="").geturl()

    def headers(self, api: Api, passed: Mapping[str, str]) -> dict[str, str]:
        headers = {**passed, "content-type": "application/json"}
        anthropics = (api.serves or api) is MESSAGES
        if anthropics:
            headers.setdefault("anthropic-version", "2023-06-01")
        # Azure takes its own keys in a header of their own, and Entra's tokens as a bearer's.
        elif self._azure and self._key and not self._key.startswith("eyJ"):
            return headers | {"api-key": self._key} | self._headers
        if self._key and anthropics:
            headers["x-api-key"] = self._key
        if self._key and not (anthropics and self._official):
            headers["authorization"] = f"Bearer {self._key}"
        return headers | self._headers

    def redact(self, content: bytes) -> bytes:
        """For replies. A stand-in such as "EMPTY" is left, because the model may use the word."""
        for secret in self._secrets:
            if len(secret) >= 8:
                for form in {secret, secret.replace("/", "\\/")}:
                    content = content.replace(form.encode(), b"[redacted]")
        return content

    def redact_error(self, text: str) -> str:
        if self.proxy:
            text = re.sub(r"(?<=://)[^/\s]*@", "", text)
        text = self.redact(text.encode(errors="replace")).decode()
        for secret in self._secrets:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "[redacted]", text)
        return text


async def check_models(models: Mapping[str, Model]) -> None:
    """Raise UsageError for the first model that cannot be called. No key is sent."""
    providers = [Provider(name, model) for name, model in models.items()]
    for problem in await asyncio.gather(*map(_unreachable, providers)):
        if problem:
            raise UsageError(problem)


async def _unreachable(provider: Provider) -> str | None:
    import aiohttp

    limits = aiohttp.ClientTimeout(connect=_CHECK_S, sock_read=_BUSY_S, total=2 * _CHECK_S)
    url, proxy = provider.url("models", {}), provider.proxy
    try:
        async with (
            aiohttp.ClientSession(timeout=limits) as client,
            client.get(url, proxy=proxy, ssl=provider.trust, allow_redirects=False),
        ):
            return None
    except aiohttp.SocketTimeoutError:
        return None  # It took the connection, so it runs, and is busy.
    except aiohttp.ClientConnectorCertificateError as error:
        cause = str(error.certificate_error)
        return f"{provider.label}: {provider.model.base_url}: {UNTRUSTED} The check said: {cause}"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = " ".join(str(error).split()) or f"nothing within {_CHECK_S} s"
        return provider.redact_error(
            f"{provider.label}: {provider.model.base_url} gives no HTTP reply ({cause}). "
            f"Start the server, or correct base_url{' or your proxy' if provider.proxy else ''}."
        )
