"""Implements the `torchcase` command.

It imports only the subcommand asked for, so that `report` and `bot` need no torch.
"""

import importlib
import io
import os
import re
import sys
from collections.abc import Iterator, Sequence

import click
from click.shell_completion import CompletionItem, shell_complete

from torchcase_reports.errors import UserError, nearest

# Every subcommand uses pytest's exit codes.
INTERRUPTED = 2
USAGE_ERROR = 4
NOTHING_RAN = 5

# The summaries are here and not in each command's file, so that `--help` imports none of those.
COMMANDS = {
    "run": "Run cases and write results.json, comment.md and report.html.",
    "report": "Say which failures a change caused.",
    "new": "Write a case, from scratch or from a bug report.",
    "bless": "Record the failures in results as `known`.",
    "list": "Show each case with its issue and status.",
    "debug": "Run one cell in the foreground.",
    "locate": "Name the operator and line at fault in one cell.",
    "shrink": "Reduce one cell to a small case with the same finding.",
    "find": "Vary programs that pass, and write a case for each new bug.",
    "repro": "Write a standalone script, or an issue, for one cell.",
    "bisect": "Name the commit that brought a finding, a graph break or another result.",
    "envs": "List or remove the cached torch environments.",
    "doctor": "Check the interpreter, torch, compiler, devices and caches.",
    "init": "Add the workflows, the settings and a first case to a repository.",
    "bot": "Answer a GitHub Actions event.",
}
_COMPLETION_VARIABLE = "_TORCHCASE_COMPLETE"


class LazyGroup(click.Group):
    """A click group that imports a subcommand's module only when that command is used."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            raise UserError(f"unknown command {cmd_name!r}. {nearest(cmd_name, COMMANDS)}")
        # A module named `list` would hide the built-in in this package.
        module = importlib.import_module(f"{__name__}.{'list_cases' if cmd_name == 'list' else cmd_name}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [
            CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)
        ]
        return names + super().shell_complete(ctx, incomplete)


@click.group(
    "torchcase",
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=(
        "\b\nFor completion in bash (or zsh, with zsh_source):\n"
        f'  eval "$({_COMPLETION_VARIABLE}=bash_source torchcase)"'
    ),
)
@click.version_option(package_name="torchcase", message="torchcase %(version)s")
def _torchcase() -> None:
    """Regression cases for PyTorch, compared across eager, compiled and exported modes."""


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(list(_with_values_apart(sys.argv[1:] if argv is None else argv)))
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show()
        return USAGE_ERROR
    except UserError as error:
        print(f"torchcase: {error}", file=sys.stderr)
        return USAGE_ERROR
    except KeyboardInterrupt:
        print("torchcase: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more at exit, which would print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return INTERRUPTED


def _dispatch(arguments: list[str]) -> int:
    """Runs the command without click's own `main`, whose exit codes mean other things here."""
    if instruction := os.environ.get(_COMPLETION_VARIABLE):
        return shell_complete(_torchcase, {}, "torchcase", _COMPLETION_VARIABLE, instruction)
    if not arguments:
        print(click.Context(_torchcase, info_name="torchcase", **_torchcase.context_settings).get_help())
        return USAGE_ERROR
    with _torchcase.make_context("torchcase", arguments) as context:
        return int(_torchcase.invoke(context) or 0)


def _with_values_apart(arguments: Sequence[str]) -> Iterator[str]:
    """Splits `-k=name` into `-k name`, as pytest reads it. click would keep the `=` in the value."""
    for position, argument in enumerate(arguments):
        if argument == "--":
            yield from arguments[position:]
            return
        yield from argument.split("=", 1) if re.match(r"-[a-zA-Z]=", argument) else (argument,)
