"""Runs the cells of one pytest process on the engine, which it starts when it is first needed."""

import contextlib
import sys
import time
import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pytest
from msgspec.structs import replace

from torchcase.execute.activity import Activity, ActivityClock
from torchcase.interpreters.choice import Interpreter
from torchcase.modes.mode import Mode
from torchcase.plan.cells import Planned
from torchcase.plugin.run_config import RunConfig
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import EAGER, Cell, Environment, PlannedCell

if TYPE_CHECKING:
    from torchcase.execute.machine import Machine
    from torchcase.judge.engine import Engine

# Set by --watch, whose servers outlast the session.
SHARED_MACHINE: "pytest.StashKey[Machine]" = pytest.StashKey()


class CellRunner:
    def __init__(self, config: pytest.Config, run_config: RunConfig) -> None:
        self._selected: set[PlannedCell] = set()
        self._last_of_their_programs: set[PlannedCell] = set()
        self._config = config
        self._run_config = run_config

    @cached_property
    def engine(self) -> "Engine":
        # Imported only here, since most pytest runs on a machine have no cells.
        from torchcase.execute.machine import Machine
        from torchcase.judge.engine import Engine

        config, run_config = self._config, self._run_config
        machine = config.stash.get(SHARED_MACHINE, None)
        if machine is None:
            worker = getattr(config, "workerinput", {}).get("workerid", "").removeprefix("gw")
            index = int(worker) if worker.isdigit() else None
            machine = Machine(run_config.project.root, config.getini("pythonpath"), run_config.fresh, index)
            config.add_cleanup(machine.close)
        return Engine(machine, run_config.required, run_config.retries)

    def select(self, cells: Sequence[PlannedCell]) -> None:
        """Notes which cells will run, in their order."""
        self._selected = set(cells)
        self._last_of_their_programs = set({replace(cell, mode=EAGER): cell for cell in cells}.values())

    def prepare(self, interpreter: Interpreter, modes: Iterable[Mode] = ()) -> None:
        """Starts the servers in the background. If that fails, the first cell will report why."""
        with contextlib.suppress(UserError, OSError):
            self.engine.machine.prepare(interpreter, modes)

    def run(self, planned: Planned, earlier: Cell | None) -> tuple[Cell, Environment]:
        """Runs one cell. `earlier` is its failure, if pytest is running it again."""
        eager_is_selected = replace(planned.cell, mode=EAGER) in self._selected
        clock = self.engine.machine.clock = ActivityClock(partial(self._announce, planned.cell))
        # The project's `filterwarnings` is for its own code, and none of that runs in this process.
        with warnings.catch_warnings(action="ignore"):
            cell = self.engine.run(planned, eager_is_selected=eager_is_selected, earlier=earlier)
            if planned.cell in self._last_of_their_programs:
                started, sketch = time.monotonic(), self.engine.sketch(planned)
                duration = round(cell.duration + time.monotonic() - started, 3)
                cell = replace(cell, sketch=sketch, duration=duration)
        cell = replace(cell, activity_seconds=clock.seconds())
        return cell, self.engine.machine.environment(planned.interpreter)

    def _announce(self, cell: PlannedCell, activity: Activity, seconds: float) -> None:
        """Says what a slow cell is doing. It goes to stderr, which an xdist worker shares with the user."""
        from torchcase.show.cell_text import printable

        if self._run_config.from_cli:
            over_the_bar = "\r\x1b[2K" if sys.stderr.isatty() else ""
            print(
                f"{over_the_bar}{printable(cell.id)}, {seconds:.0f} s: {activity}",
                file=sys.stderr,
                flush=True,
            )
