"""What `shrink` and `find` share on the command line: their processes, and the line that shows progress."""

import sys
import time
from collections.abc import Callable
from typing import Self

import click
import psutil
from rich.console import Console

from torchcase.cli.parameters import Callback

# Each process keeps servers with torch and its compiler loaded.
_BYTES_OF_A_PROCESS = 1_500_000_000
_SECONDS_BETWEEN_LOG_LINES = 15


def process_options(callback: Callback) -> Callback:
    """Adds -n and --unconfined."""
    count: Callable[[Callback], Callback] = click.option(
        "-n",
        "processes",
        type=click.IntRange(min=1),
        default=_processes,
        metavar="N",
        help="Processes. Default: one a core.",
    )
    text = "Let the altered programs change any file that you can."
    return count(click.option("--unconfined", is_flag=True, help=text)(callback))


class StatusLine:
    """Shows progress: in place on a terminal, and in a log as a line now and then."""

    def __init__(self) -> None:
        self._status = Console(stderr=True, markup=False).status("starting")
        self._logged: float | None = None

    def __enter__(self) -> Self:
        self._status.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._status.stop()

    def show(self, text: str, is_worth_logging: bool = True) -> None:
        self._status.update(text)
        is_due = self._logged is None or time.monotonic() - self._logged > _SECONDS_BETWEEN_LOG_LINES
        if is_worth_logging and is_due and not sys.stderr.isatty():
            self._logged = time.monotonic()
            print(text, file=sys.stderr, flush=True)


def _processes() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1
    return max(1, min(cores, psutil.virtual_memory().available // _BYTES_OF_A_PROCESS))
