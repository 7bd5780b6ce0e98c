"""The `torchcase` command. It imports only the subcommand asked for, so `report` and `bot` need no torch."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from torchcase_reports.errors import UserError, nearest

# pytest's exit codes, so that every subcommand speaks one language.
INTERRUPTED = 2
USAGE_ERROR = 4

COMMANDS = {
    "run": "run cases and write results.json, comment.md and report.html",
    "report": "say which failures a change caused",
    "new": "write a case, from scratch or from a bug report",
    "bless": "record the failures in results as `known`",
    "list": "show each case with its issue and status",
    "debug": "run one cell in the foreground",
    "repro": "write a standalone script for one cell",
    "envs": "list or remove the cached torch environments",
    "doctor": "check the interpreter, torch, compiler, devices and caches",
    "init": "add the workflows, the settings and a first case to a repository",
    "bot": "answer a GitHub Actions event",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(arguments)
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
    if not arguments or arguments[0] in ("-h", "--help"):
        print(_overview())
        return 0 if arguments else USAGE_ERROR
    name, *rest = arguments
    if name == "--version":
        from importlib.metadata import version

        print(f"torchcase {version('torchcase')}")
        return 0
    if name not in COMMANDS:
        raise UserError(f"unknown command {name!r}. {nearest(name, COMMANDS)}")
    command = importlib.import_module(f"torchcase.cli.{'list_cases' if name == 'list' else name}")
    parser = argparse.ArgumentParser(
        prog=f"torchcase {name}", description=command.__doc__, allow_abbrev=False
    )
    command.add_arguments(parser)
    # What follows `--` belongs to another program: pytest, for `run`.
    split = rest.index("--") if "--" in rest and parser.get_default("passthrough") is not None else len(rest)
    try:
        options = parser.parse_intermixed_args(rest[:split])
    except SystemExit as stop:
        return USAGE_ERROR if stop.code else 0
    options.passthrough = rest[split + 1 :]
    return int(command.execute(options))


def _overview() -> str:
    rows = "\n".join(f"  {name:<8}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: torchcase COMMAND [OPTIONS]\n\n"
        "Regression cases for PyTorch, compared across eager, compiled and exported modes.\n\n"
        f"{rows}\n\n"
        "`torchcase COMMAND --help` lists a command's options; `torchcase --version` prints the version."
    )
