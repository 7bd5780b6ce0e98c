"""This is the pytest plugin, through which pytest collects, schedules and reports cells.

Every pytest run on the machine loads this file, so it imports the rest on demand. `collection` finds the
cells, `cell_runner` runs them, and `results` gathers what becomes results.json.
"""

import argparse
from typing import TYPE_CHECKING, Any

from torchcase.plugin.options import TORCHCASE_OPTIONS

if TYPE_CHECKING:
    import pytest

RESULTS_PLUGIN = "torchcase-results"
_ARGPARSE_SETTINGS: dict[str, dict[str, Any]] = {
    "text": {},
    "repeated": {"action": "append"},
    "count": {"type": int, "default": 0},
    "switch": {"action": "store_true"},
}


def pytest_addoption(parser: "pytest.Parser") -> None:
    group = parser.getgroup("torchcase", "regression cases for PyTorch")
    for option in TORCHCASE_OPTIONS:
        metavar = {"metavar": option.metavar} if option.metavar else {}
        group.addoption(option.pytest_flag, help=option.help, **metavar, **_ARGPARSE_SETTINGS[option.kind])
    # Private: how `torchcase run` passes on its paths, its arguments for the tests' own pytest, and the
    # interpreters that it built for --torch.
    group.addoption("--torchcase-from-cli", action="store_true", help=argparse.SUPPRESS)
    group.addoption("--torchcase-argument", action="append", help=argparse.SUPPRESS)
    group.addoption("--torchcase-path", action="append", help=argparse.SUPPRESS)
    group.addoption("--torchcase-release", action="append", help=argparse.SUPPRESS)


def pytest_configure(config: "pytest.Config") -> None:
    from torchcase.worker.protocol.jobs import SUITE_PLUGIN

    # This is the worker's pytest, which runs the project's own tests as they are.
    if config.pluginmanager.has_plugin(SUITE_PLUGIN):
        return
    import pytest

    from torchcase.plugin.collection import CollectionPlugin
    from torchcase.plugin.results import ResultsPlugin
    from torchcase.plugin.run_config import read_run_config
    from torchcase_reports.errors import UserError

    try:
        run_config = read_run_config(config)
    except UserError as error:
        raise pytest.UsageError(str(error)) from None
    collection = CollectionPlugin(config, run_config)
    config.pluginmanager.register(collection, "torchcase-collection")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(ResultsPlugin(config, run_config, collection.summary), RESULTS_PLUGIN)
