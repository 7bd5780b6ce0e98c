"""`torchcase shrink`."""

import os
import sys
import time
from pathlib import Path

import click
import psutil
from rich.console import Console

from torchcase.author.shrink.session import Budget, Shrunk, shrink
from torchcase.cli.locate import shown_suspect
from torchcase.cli.one_cell import check_option, named_cell, target_option
from torchcase.cli.parameters import PATH, PATH_TEXT, at_most_one, interpreter_options
from torchcase_reports.errors import UserError
from torchcase_reports.files import write_atomically

# Each process keeps servers with torch and its compiler loaded.
_BYTES_OF_A_PROCESS = 1_500_000_000
_SECONDS_BETWEEN_LOG_LINES = 15


@click.command("shrink")
@click.argument("cell_id", metavar="CELL", type=PATH_TEXT)
@click.option("-o", "--out", type=PATH, required=True, metavar="FILE", help="The case to write.")
@click.option(
    "--time-limit", type=click.FloatRange(min=1), metavar="SECONDS", help="Then write the best so far."
)
@click.option(
    "-n", "processes", type=click.IntRange(min=1), metavar="N", help="Processes. Default: one a core."
)
@check_option()
@target_option()
@interpreter_options()
def command(
    cell_id: str,
    out: Path,
    time_limit: float | None,
    processes: int | None,
    check: str | None,
    targets: tuple[str, ...],
    python: str | None,
    torch: str | None,
    provider: str | None,
) -> int:
    """Reduce a failing program to a small case that needs only torch and shows the same finding.

    CELL is PATH::MODE-DEVICE, as `torchcase run` names it. Ctrl-C writes the best so far.
    """
    budget = Budget(processes or _processes(), time_limit and time.monotonic() + time_limit)
    at_most_one(python=python, torch=torch)
    named = named_cell(cell_id, targets)
    _check_destination(out, named.case.path)
    planned = named.planned(python, torch, provider)
    with named.machine() as machine:
        suspect = shown_suspect(machine, planned, check)
        with _Progress() as progress:
            shrunk = shrink(machine, suspect, budget, progress.show)
    write_atomically(out, shrunk.text.encode())
    print(_summary(shrunk, out, planned.device))
    return 2 if shrunk.ending == "interrupt" else 0


class _Progress:
    def __init__(self) -> None:
        self._status = Console(stderr=True).status("starting")
        self._logged: float | None = None

    def __enter__(self) -> "_Progress":
        self._status.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._status.stop()

    def show(self, statements: int, runs: int) -> None:
        text = f"{runs} programs tried" + (f", the smallest has {statements} lines" if statements else "")
        self._status.update(text)
        is_due = self._logged is None or time.monotonic() - self._logged > _SECONDS_BETWEEN_LOG_LINES
        if statements and is_due and not sys.stderr.isatty():
            self._logged = time.monotonic()
            print(text, file=sys.stderr, flush=True)


def _processes() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    return max(1, min(cores, psutil.virtual_memory().available // _BYTES_OF_A_PROCESS))


def _check_destination(out: Path, source: Path) -> None:
    """Now, and not after minutes of work."""
    if out.exists() and out.samefile(source):
        raise UserError(f"{out}: that is the program to shrink. Choose another file.")
    if out.suffix != ".py" or out.is_dir():
        raise UserError(f"{out}: a case is a Python file. Give a name that ends in .py.")
    if out.exists() and out.stat().st_size and b"# /// script" not in out.read_bytes():
        raise UserError(f"{out}: it exists and is no case, so the program may need it. Choose another file.")
    folder = next(one for one in out.absolute().parents if one.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UserError(f"{out}: cannot write in {folder}. Choose another file.")


def _summary(shrunk: Shrunk, out: Path, device: str) -> str:
    stopped = "" if shrunk.ending == "done" else f"stopped by the {shrunk.ending}, so it may shrink further\n"
    needs = f"still imports {', '.join(sorted(shrunk.packages))}" if shrunk.packages else "needs only torch"
    return (
        f"{stopped}wrote {out}: {shrunk.lines} lines of code after {shrunk.runs} tries, and it {needs}\n"
        f"its cell: {out}::{shrunk.mode}-{device}"
    )
