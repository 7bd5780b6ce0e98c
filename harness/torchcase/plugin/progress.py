"""Feeds the terminal of `torchcase run` from pytest's hooks."""

import pytest

from torchcase.plugin import LEDGER
from torchcase.plugin.results import RunLedger
from torchcase.show.terminal import Terminal


class TerminalFeed:
    def __init__(self, terminal: Terminal) -> None:
        # None until the session starts.
        self.ledger: RunLedger | None = None
        self._terminal = terminal

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        ledger = session.config.pluginmanager.get_plugin(LEDGER)
        assert isinstance(ledger, RunLedger)
        self.ledger = ledger
        self._terminal.start()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        assert self.ledger is not None
        self._terminal.running(nodeid, len(self.ledger.planned))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        assert self.ledger is not None
        if cell := self.ledger.cell_for(report):
            self._terminal.settled(cell, len(self.ledger.cells), len(self.ledger.planned))

    def pytest_unconfigure(self) -> None:
        self._terminal.stop()
