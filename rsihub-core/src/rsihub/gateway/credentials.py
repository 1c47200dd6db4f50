"""What proves who we are to a provider, and who it is to us: keys, headers and certificates."""

import os
import re
import ssl
from functools import cache

from rsihub.base.errors import UsageError
from rsihub.recipe.model import Model, expand

_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
UNTRUSTED = (
    "its TLS certificate is not trusted. If a proxy or your own authority signs it, name that "
    "authority's PEM file in SSL_CERT_FILE."
)


def read_key(label: str, variable: str | None) -> str:
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if not key and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[A-Za-z_]\w{0,23}", variable):
        # It may be the key itself, so it is not shown.
        raise UsageError(
            f"{label}: api_key_env names no variable that is set. "
            'It takes the name of a variable, such as "OPENAI_API_KEY", not the key or "$NAME".'
        )
    if not key:
        state = "empty" if variable in os.environ else "not set"
        raise UsageError(
            f"{label}: the variable {variable} is {state}. "
            "Export your key in it, or name another variable in api_key_env."
        )
    if not re.fullmatch(r"[!-~]+", key):
        raise UsageError(
            f"{label}: the key in {variable} has a space, a line break or a "
            "character outside ASCII. Copy it again from the provider."
        )
    return key


def read_headers(label: str, model: Model) -> tuple[dict[str, str], list[str]]:
    """The headers to send, and the secrets in them."""
    values = {name: os.environ.get(name, "").strip() for name in model.borrowed}
    for name, value in values.items():
        if not value:
            raise UsageError(
                f"{label}: headers refers to ${{{name}}}, which is not set. Export it."
            )
    headers = {name.lower(): expand(value, values) for name, value in model.headers.items()}
    for name, value in headers.items():
        if not re.fullmatch(r"[ -~]*", value):
            raise UsageError(
                f"{label}: the value of headers.{name} has a line break or a character outside "
                "ASCII. Copy it again."
            )
    return headers, list(values.values())


def trust() -> ssl.SSLContext:
    """The system's authorities, and those in the files that the usual variables name."""
    return _trusting(tuple((name, os.environ[name]) for name in _BUNDLES if os.getenv(name)))


@cache
def _trusting(bundles: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # As with curl. Python 3.13 alone refuses the authorities of many company proxies.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    for variable, path in bundles:
        try:
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
        except OSError:
            raise UsageError(
                f"{variable} names {path}, which is no readable PEM file of certificates. "
                "Correct it or unset it."
            ) from None
    return context
