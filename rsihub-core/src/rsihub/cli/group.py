"""The `rsihub` command: finding subcommands, and turning errors into exit statuses."""

import atexit
import gc
import io
import signal
import sys
from importlib import import_module
from typing import Any, cast

import click

from rsihub.base.errors import RSIHubError, UsageError, remedy_for
from rsihub.base.text import suggestion
from rsihub.cli.options import require_each_once

# Python's last search for garbage, just before it exits, takes a sixth of a short command's time.
atexit.register(gc.freeze)

_BUILT_IN = {
    "init": "init",
    "check": "run",
    "run": "run",
    "step": "step",
    "drive": "step",
    "status": "inspect",
    "log": "inspect",
    "show": "inspect",
    "diff": "inspect",
    "export": "inspect",
    "apply": "apply",
    "verify": "inspect",
    "report": "report",
    "evaluate": "evaluate",
    "ab": "ab",
    "compare": "compare",
    "approve": "approve",
    "operators": "catalogue",
    "tasks": "tasks",
    "schema": "authoring",
    "new-plugin": "authoring",
}
"""Each command's module. Only the one that is asked for is imported."""


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        gc.set_threshold(50_000)  # Imports and a ledger's events make many objects, and no garbage.
        return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        from rsihub.base import plugins

        return [
            *_BUILT_IN,
            *(name for name in plugins.installed("commands") if name not in _BUILT_IN),
        ]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if module := _BUILT_IN.get(cmd_name):
            commands = vars(import_module(f"rsihub.cli.{module}"))
            return cast(click.Command, commands[cmd_name.replace("-", "_")])
        from rsihub.base import plugins

        if cmd_name not in plugins.installed("commands"):
            if ctx.resilient_parsing:  # The shell is completing a line.
                return None
            hint = suggestion(cmd_name, self.list_commands(ctx))
            ctx.fail(f'There is no command "{cmd_name}". {hint}')
        try:
            return cast(click.Command, plugins.load(plugins.find("commands", cmd_name)))
        except UsageError as error:
            return _unavailable(cmd_name, error)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            require_each_once(command, rest, ctx)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        from rsihub.cli.output import printable

        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="replace")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except RSIHubError as error:
            click.echo(printable(error.in_full()), err=True)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except OSError as error:
            if not error.errno or isinstance(error, ConnectionError | TimeoutError):
                raise  # Not about a file. click ends quietly on a closed pipe.
            click.echo(printable(f"{error}. {remedy_for(error)}"), err=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            click.echo("Interrupted. Run the same command again to go on.", err=True)
            ctx.exit(130)


def _unavailable(name: str, error: UsageError) -> click.Command:
    """A broken plugin harms only its own command."""

    def fail(**_: object) -> None:
        raise error

    return click.Command(
        name,
        callback=fail,
        help="Unavailable: run it to see why.",
        context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
    )


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rsihub-core", prog_name="rsihub")
def main() -> None:
    """Improve an LLM agent against a task set, and prove whether the gain is real."""
