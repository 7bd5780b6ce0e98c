"""Holds the pytest hooks of `--watch`: each round gets the same servers, and the last failures run first."""

from collections.abc import Generator
from pathlib import Path

import pytest

from torchcase.execute.machine import Machine, OnReadings
from torchcase.plugin.cell_runner import SHARED_MACHINE
from torchcase.plugin.items import CellItem


class WatchPlugin:
    def __init__(self, root: Path, on_readings: OnReadings) -> None:
        self.machine: Machine | None = None
        # The programs that failed last time: cases, each with its params.
        self.failed: set[str] = set()
        # pytest turns Ctrl-C into the same status as an error in the collection.
        self.was_interrupted = False
        self._root = root
        self._on_readings = on_readings

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, object, object]:
        """Turns off any xdist workers that `addopts` asks for, whose servers would end with each round."""
        config.option.numprocesses = 0
        return (yield)

    def pytest_configure(self, config: pytest.Config) -> None:
        self.machine = config.stash[SHARED_MACHINE] = self.machine or Machine(
            self._root,
            config.getini("pythonpath"),
            config.option.torchcase_fresh,
            on_readings=self._on_readings,
        )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None]:
        yield
        items.sort(key=lambda item: not (isinstance(item, CellItem) and item.cell.program in self.failed))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.was_interrupted = excinfo.type is KeyboardInterrupt

    def forget_preloaded(self) -> None:
        if self.machine:
            self.machine.forget_preloaded()

    def close(self) -> None:
        if self.machine:
            self.machine.close()
