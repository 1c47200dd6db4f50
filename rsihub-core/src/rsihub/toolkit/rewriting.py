"""Whole files, as a model writes them in one reply."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise

from rsihub import BadReply, MutateContext
from rsihub.toolkit.briefs import EVIDENCE
from rsihub.toolkit.editing import Editor
from rsihub.toolkit.files import Text
from rsihub.toolkit.replies import extract_fenced
from rsihub.toolkit.tools import ToolError
from rsihub.toolkit.trials import MARKUP

_NAMED_BLOCK = re.compile(
    r"^[#* ]*+(?:File:[*` ]*+(?P<said>[^\n`*]++)|`?(?:\./)?(?P<bare>[\w/-]++(?:\.\w++)++))"
    r"[`*: ]*+\n++(?= {0,3}(?P<fence>`{3,}))",
    re.MULTILINE | re.IGNORECASE,
)


def extract_files(text: str) -> dict[str, str]:
    """By path, each code block that follows a line `File: PATH`. Empty if there is none.

    Such a line before a narrower fence than the widest is a part of some file's text.
    """
    text = text.replace("\r\n", "\n")
    width = max(map(len, re.findall("^ {0,3}(`{3,})", text, re.MULTILINE)), default=0)
    named = [each for each in _NAMED_BLOCK.finditer(text) if len(each["fence"]) == width]
    return {
        (each["said"] or each["bare"]).strip(": "): extract_fenced(
            text[each.end() : after.start() if after else None]
        )
        for each, after in pairwise([*named, None])
        if each
    }


def write_files(ctx: MutateContext, texts: Mapping[str, str]) -> list[str]:
    """Give files of the working copy these texts, and name those that changed.

    Each keeps its final newline, line endings and byte-order mark. An empty text changes nothing.
    Raises BadReply for a path off the surface, JSON that no longer parses, or a text into which
    the markup of the evidence was copied.
    """
    editor, changed = Editor(ctx.workdir, ctx.surface), []
    for path, text in texts.items():
        try:
            target = editor.writable(path)
            before = Text.read(target) if target.exists() else Text("\n")
            if text.strip() in ("", before.content.replace("\r\n", "\n").strip()):
                continue
            text = _as_lines(text) if _json_fault(path, text) else text
            _require_sound(path, text, before.content)
            before.replaced(text + "\n" * before.content.endswith("\n")).write(target)
        except (ToolError, OSError, ValueError) as error:
            raise BadReply(f"The reply's {path} cannot be used: {error}") from None
        changed.append(path)
    return changed


def _as_lines(text: str) -> str:
    """Small models write JSON Lines as one array of objects."""
    with suppress(ValueError, RecursionError):
        rows = json.loads(text)
        if rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
            return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    return text


def _require_sound(path: str, text: str, before: str) -> None:
    marks = [*MARKUP.findall(text), *re.findall(f"## {EVIDENCE}", text)]
    if copied := [mark for mark in marks if mark not in before]:
        raise ValueError(f"it holds {copied[0]!r}, which is markup of the evidence.")
    if (fault := _json_fault(path, text)) and not (before.strip() and _json_fault(path, before)):
        raise ValueError(fault)


def _json_fault(path: str, text: str) -> str | None:
    values = {"json": [text], "jsonl": text.split("\n")}.get(path.lower().rpartition(".")[2], [])
    for value in filter(str.strip, values):
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            return f"this is not JSON: {value[:100]!r}"
    return None
