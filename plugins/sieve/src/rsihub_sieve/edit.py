"""Small edits of a prompt, each on lines of its own so that they can be combined."""

import json
import re
from collections.abc import Iterator

import attrs

from rsihub import BadReply, CheckContext, MutateContext, Mutation, Status, hookimpl, toolkit

_SHARES = {"add": 11, "examples": 5, "revise": 3, "rewrite": 1}
_EXAMPLE_CHARS = 600
_RULE_CHARS = 1000
_REVISION = re.compile(r"^\W*(?:line )?(\d{1,6})[*`]*[:.] ?(.*)$", re.IGNORECASE | re.MULTILINE)
_RULE = re.compile(r"^[*#` -]*(?:new )?rule[*]*:[*\s]*(.+)$", re.IGNORECASE | re.MULTILINE)
_IS_OF_THE_TASK = re.compile(r"^(?!- ).*(\{\s*\w+\s*\}|:[*\s]*$)")


@attrs.frozen(kw_only=True)
class Edit:
    """Add a rule or a few worked examples, change or remove a line, or now and then rewrite."""

    file: str | None = None
    """Without it, each edit draws one of the editable prompt files."""
    model: str | None = None
    """The `[models]` table to call."""

    @hookimpl
    def rsihub_check(self, ctx: CheckContext) -> Iterator[str]:
        yield from ctx.require_model(self.model)
        if self.file:
            yield from toolkit.require_prompt_file(ctx, self.file)
        elif not any(
            map(toolkit.is_prose, toolkit.prompt_files(ctx.editable, ctx.files.__getitem__))
        ):
            yield (
                "it adds lines of prose, and no .md or .txt file is on the surface. Name the "
                'prompt, as in file = "prompt", or bind a mutator for code, such as "core.edit".'
            )

    @hookimpl
    def rsihub_mutate(self, ctx: MutateContext) -> Mutation:
        name = self.file or ctx.random.choice(
            toolkit.prompt_files(
                toolkit.editable_files(ctx), lambda path: (ctx.workdir / path).read_bytes()
            )
        )
        document = toolkit.Text.read(ctx.workdir / name)
        text = document.content
        # A line that another edit has would stand twice when the two are combined.
        offered = (each.summary for each in ctx.archive if each.status is Status.PROPOSED)
        known = "\n".join([text, *offered])
        examples = _examples(ctx, known)
        is_long = len(text.strip().split("\n")) > 3
        suits = {"add": True, "examples": bool(examples), "revise": is_long, "rewrite": is_long}
        (kind,) = ctx.random.choices([*_SHARES], [_SHARES[each] * suits[each] for each in _SHARES])
        if kind == "examples":
            text, summary = _with_lines(text, examples), " ".join(examples)
        elif kind == "add":
            summary = _rule(self._ask(ctx, kind, name, text))
            text = text if summary in known else _with_lines(text, [f"- {summary}"])
        elif kind == "revise":
            numbered = (f"{number}: {line}" for number, line in enumerate(text.split("\n"), 1))
            text, summary = _revised(text, self._ask(ctx, kind, name, "\n".join(numbered)))
        else:
            written = toolkit.extract_fenced(self._ask(ctx, kind, name, text))
            text, summary = f"{written}\n" if written.strip() else text, f"Rewrote {name}"
        document.replaced(text).write(ctx.workdir / name)
        return Mutation(toolkit.clip(summary, _RULE_CHARS), data={"kind": kind})

    def _ask(self, ctx: MutateContext, kind: str, name: str, current: str) -> str:
        # Shown more than this, a small model writes one rule for unrelated failures.
        shown = ctx.rollout.trials[:1] if kind == "add" else None
        request = toolkit.Prompt("rsihub_sieve", f"{kind}.md").render(
            file=name,
            current=toolkit.fence(current),
            evidence=toolkit.brief(ctx, agent=False, surface=False, trials=shown, earlier=[]),
        )
        return toolkit.ask(ctx, request, str, model=self.model)


def _examples(ctx: MutateContext, known: str) -> list[str]:
    """The failures that are short enough, and new."""
    shown = toolkit.failures(ctx.rollout.trials) if toolkit.labelled(ctx) else []
    lines = (
        f"- For the input {_quoted(toolkit.render_task(each))}, "
        f"the right answer is {_quoted(each.expected)}."
        for each in shown
        if each.expected and not each.files
    )
    return [each for each in lines if len(each) <= _EXAMPLE_CHARS and each not in known]


def _quoted(text: str) -> str:
    return json.dumps(text.strip(), ensure_ascii=False)


def _rule(reply: str) -> str:
    marked = _RULE.findall(reply)
    rule = " ".join((marked[-1] if marked else toolkit.extract_fenced(reply)).split())
    rule = rule.removeprefix("- ")
    if not 0 < len(rule) <= _RULE_CHARS:
        raise BadReply(f"The reply is not one short rule: {toolkit.clip(reply, 200)!r}")
    return rule


def _with_lines(text: str, lines: list[str]) -> str:
    """At the end, but before the last lines if they hold the task or lead into it or the answer."""
    head = text.rstrip("\r\n").split("\n")
    while head and (not head[-1].strip() or _IS_OF_THE_TASK.search(head[-1])):
        head.pop()
    body, added = "\n".join(head), "\n".join(lines)
    if not body:
        return f"{added}\n{text}"
    return f"{body}\n{added}{text[len(body) :]}"


def _revised(text: str, reply: str) -> tuple[str, str]:
    """The new text, and what was done."""
    lines, found = text.split("\n"), _REVISION.search(toolkit.extract_fenced(reply))
    if not (found and 1 <= int(found[1]) <= len(lines) and found[2].strip()):
        raise BadReply(f"The reply names no line of the file: {toolkit.clip(reply, 200)!r}")
    place, new = int(found[1]) - 1, found[2].rstrip()
    old = lines.pop(place)
    if new.strip(" .*`") == "REMOVE":
        return "\n".join(lines), f'Removed "{old}"'
    lines.insert(place, new)
    return "\n".join(lines), f'"{new}" in place of "{old}"'
