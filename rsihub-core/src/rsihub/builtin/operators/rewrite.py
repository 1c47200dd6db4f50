"""One model call rewrites or creates text files."""

import posixpath
import re
from collections.abc import Iterator

import attrs
from attrs.validators import ge

from rsihub import BadReply, CheckContext, MutateContext, Mutation, TextFile, hookimpl, toolkit

_PROMPT = toolkit.Prompt("rsihub.builtin.operators", "rewrite.md", optional=("file", "surface"))
_NAMED_BLOCK = re.compile(
    r"^[#* ]*+(?:File:[*` ]*+(?P<said>[^\n`*]++)|`?(?:\./)?(?P<bare>[\w/-]++(?:\.\w++)++))"
    r"[`*: ]*+\n++(?= {0,3}(?P<fence>`{3,}))",
    re.MULTILINE | re.IGNORECASE,
)


@attrs.frozen(kw_only=True)
class Rewrite:
    """Ask a model for better versions of the surface's text files, or for new ones."""

    file: str | None = None
    """Hold the edit to this file."""
    model: str | None = None
    """The `[models]` table to call."""
    prompt: TextFile | None = None
    """Replaces the built-in prompt, and is for one file. It needs `{{current}}` and
    `{{evidence}}`."""
    max_chars: int = attrs.field(default=60_000, validator=ge(0))
    """For the files that are shown beside the first prompt. One that does not fit cannot change."""
    skip_perfect: bool = True
    """Make no call and no edit if every trial of the rollout scored 1."""

    @hookimpl
    def rsihub_check(self, ctx: CheckContext) -> Iterator[str]:
        yield from ctx.require_model(self.model)
        if self.file or self.prompt:
            yield from toolkit.require_prompt_file(ctx, self.file)
        else:
            yield from toolkit.require_text_file(ctx)
        yield from _PROMPT.problems(self.prompt)

    @hookimpl
    def rsihub_mutate(self, ctx: MutateContext) -> Mutation:
        if self.skip_perfect and toolkit.nothing_to_learn(ctx):
            return Mutation("No train task failed.")
        is_held = bool(self.file or self.prompt)
        paths = toolkit.editable_files(ctx)
        prompts = toolkit.prompt_files(paths, lambda path: (ctx.workdir / path).read_bytes())
        if is_held:
            paths = prompts = [posixpath.normpath(self.file or toolkit.prompt_file(ctx))]
        shown = self._read(ctx, [*prompts, *paths])
        surface = toolkit.describe_surface(ctx.surface, paths)
        request = _PROMPT.render(
            self.prompt,
            file=prompts[0] if prompts else "PATH",
            surface=f"You may change only `{paths[0]}`." if is_held else surface,
            current="\n\n".join(
                f"File: {path}\n" * (not self.prompt) + toolkit.fence(text)
                for path, text in shown.items()
            ),
            evidence=toolkit.brief(ctx, surface=False),
        )
        reply = toolkit.answer(ctx.chat(request, model=self.model))
        texts = _files_in(reply)
        if not texts and reply:
            if len(prompts) != 1:
                raise BadReply("The reply names no file. Each block needs a line `File: PATH`.")
            texts = {prompts[0]: toolkit.extract_fenced(reply)}
        for path in texts.keys() - shown.keys():
            if is_held or path in paths:
                raise BadReply(f"The reply rewrites {path}, which it was not given.")
        if not (changed := toolkit.write_files(ctx, texts)):
            return Mutation("The reply changed nothing.")
        return Mutation(_explanation(reply, texts) or f"Rewrote {', '.join(changed)}")

    def _read(self, ctx: MutateContext, paths: list[str]) -> dict[str, str]:
        """The first text file, and the others that fit, each whole."""
        texts: dict[str, str] = {}
        room = self.max_chars
        for path in dict.fromkeys(paths):
            size = (ctx.workdir / path).stat().st_size if texts else 0
            if size <= room and toolkit.is_text((ctx.workdir / path).read_bytes()):
                texts[path], room = toolkit.Text.read(ctx.workdir / path).content, room - size
        return texts


def _files_in(reply: str) -> dict[str, str]:
    """By path, each code block that follows a line `File: PATH`. Empty if there is none.

    Such a line before a narrower fence than the widest is a part of some file's text.
    """
    text = reply.replace("\r\n", "\n")
    width = max(map(len, re.findall("^ {0,3}(`{3,})", text, re.MULTILINE)), default=0)
    named = [each for each in _NAMED_BLOCK.finditer(text) if len(each["fence"]) == width]
    ends = [*(each.start() for each in named), len(text)][1:]
    files = {}
    for each, end in zip(named, ends, strict=True):
        path = posixpath.normpath((each["said"] or each["bare"]).strip(": "))
        files[path] = toolkit.extract_fenced(text[each.end() : end])
    return files


def _explanation(reply: str, texts: dict[str, str]) -> str:
    lines = reply.partition("```")[0].strip().splitlines() if "```" in reply else []
    if lines and any(lines[-1].strip("`*: ").endswith(path) for path in texts):
        lines.pop()
    return toolkit.clip("\n".join(lines).strip(), 1000)
