"""The pytest plugin. Every pytest run on the machine loads this file, so it imports the rest on demand."""

import argparse
from typing import TYPE_CHECKING, Any

from torchcase.plugin.options import SHARED_OPTIONS

if TYPE_CHECKING:
    import pytest

LEDGER = "torchcase-ledger"
_SETTINGS: dict[str, dict[str, Any]] = {
    "text": {},
    "repeated": {"action": "append"},
    "count": {"type": int, "default": 0},
    "switch": {"action": "store_true"},
}


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("torchcase", "regression cases for PyTorch")
    for option in SHARED_OPTIONS:
        metavar = {"metavar": option.metavar} if option.metavar else {}
        group.addoption(option.pytest_flag, help=option.help, **metavar, **_SETTINGS[option.kind])
    # Private: how `torchcase run` passes on its paths, its arguments for the tests' own pytest, and the
    # interpreters that it built for --torch.
    group.addoption("--torchcase-driven", action="store_true", help=argparse.SUPPRESS)
    group.addoption("--torchcase-argument", action="append", help=argparse.SUPPRESS)
    group.addoption("--torchcase-path", action="append", help=argparse.SUPPRESS)
    group.addoption("--torchcase-release", action="append", help=argparse.SUPPRESS)


def pytest_configure(config: "pytest.Config") -> None:
    from torchcase.worker.protocol.jobs import SUITE_PLUGIN

    if config.pluginmanager.has_plugin(SUITE_PLUGIN):
        return
    import pytest

    from torchcase.plugin.collection import Collector
    from torchcase.plugin.results import RunLedger
    from torchcase.plugin.run_config import read_request
    from torchcase_reports.errors import UserError

    try:
        request = read_request(config)
    except UserError as error:
        raise pytest.UsageError(str(error)) from None
    collector = Collector(config, request)
    config.pluginmanager.register(collector, "torchcase-collector")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(RunLedger(config, request, collector), LEDGER)
