"""Writing the whole files that a model has given in a reply."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from rsihub import BadReply, MutateContext
from rsihub.toolkit.briefs import EVIDENCE
from rsihub.toolkit.editing import Editor
from rsihub.toolkit.files import Text
from rsihub.toolkit.tools import ToolError
from rsihub.toolkit.trials import MARKUP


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
