"""Templates, and what every page has: an address, pages of rows, and text cut to size."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

import attrs
import jinja2

from rsihub import SEED, Figure, UsageError, observe
from rsihub_viewer import legible
from rsihub_viewer.shelf import Item, Shelf

T = TypeVar("T")

_EXCERPT, _EXCERPT_LINES = 3_000, 40
_TEXT_PAGE = 50_000


@attrs.frozen
class Page(Generic[T]):
    rows: Sequence[T]
    key: str
    """Of the query, which holds `number`."""
    number: int
    pages: int
    first: int
    total: int


@attrs.frozen
class Excerpt:
    text: str
    more: int
    """The characters that were cut."""
    url: str


@attrs.define
class Visit:
    """One request. With no shelf it is the stand-alone report, which has no links."""

    shelf: Shelf | None = None
    path: Mapping[str, str] = attrs.field(factory=dict)
    query: Mapping[str, str] = attrs.field(factory=dict)
    item: Item | None = None
    revision: str = ""
    pinned: dict[str, str] = attrs.field(factory=dict)
    """Choices that were made for the reader, which an update must not make again."""
    _long_texts: dict[str, str] = attrs.field(factory=dict)

    def url(self, path: str = "", **query: object) -> str:
        """Of a view of this run."""
        given = {key: value for key, value in query.items() if value}
        return f"{self.item.url}{path}{'?' * bool(given)}{urlencode(given)}" if self.item else ""

    def here(self, **changes: object) -> str:
        query = {**self.query, **changes}
        return "?" + urlencode({key: value for key, value in query.items() if value})

    def choice(self, key: str, options: Sequence[str]) -> str:
        """The first option, unless the query names another."""
        return self.query[key] if self.query.get(key) in options else options[0]

    def page(self, rows: Sequence[T], size: int, key: str = "page") -> Page[T]:
        asked, pages = self.query.get(key, "")[:9], max(1, math.ceil(len(rows) / size))
        number = max(1, min(int(asked), pages)) if asked.isdecimal() else 1
        start = (number - 1) * size
        return Page(rows[start : start + size], key, number, pages, start + 1, len(rows))

    def excerpt(self, text: str) -> Excerpt:
        start = "\n".join(text[:_EXCERPT].split("\n")[:_EXCERPT_LINES])
        if start == text or not self.shelf:
            return Excerpt(text, 0, "")
        return Excerpt(start, len(text) - len(start), self.whole(text))

    def whole(self, text: str) -> str:
        """The address of a text that this page cuts short."""
        key = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
        self._long_texts[key] = text
        return self.here(text=key)

    def render(self, template: str, **values: Any) -> str:
        """With `text` in the query, the whole of one text that this page cuts short."""
        html = _templates().get_template(f"{template}.html").render(visit=self, **values)
        if "text" not in self.query or template in ("text", "error"):
            return html
        if (whole := self._long_texts.get(self.query["text"])) is None:
            raise UsageError("That text is no longer on its page.")
        return self.render("text", part=self.page(whole, _TEXT_PAGE, "part"))


@cache
def asset(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


def gate_score(candidate: observe.CandidateSummary) -> str:
    marked = (("", candidate.score), ("≤ ", candidate.bound), ("≈ ", candidate.staged_score))
    return next((f"{mark}{score:.1%}" for mark, score in marked if score is not None), "")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rsihub_viewer"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    filters = (observe.counted, observe.dollars, observe.duration, observe.percent, observe.points)
    texts = (legible.plain, legible.pretty, legible.rounded, legible.visible)
    environment.filters |= {each.__name__: each for each in (*filters, *texts, gate_score)}
    environment.globals["SEED"] = SEED
    environment.filters["number"] = "{:,.0f}".format
    environment.filters["short"] = lambda text, size=160: text[:size] + "…" * (len(text) > size)
    environment.tests["figure"] = lambda cell: isinstance(cell, Figure)
    return environment
