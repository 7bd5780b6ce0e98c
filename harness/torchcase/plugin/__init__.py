"""The pytest plugin. Every pytest run on the machine loads this file, so it imports the rest on demand."""

from typing import Any

import pytest

_OPTIONS: dict[str, dict[str, Any]] = {
    "mode": {"action": "append", "metavar": "GLOB", "help": "run only these modes"},
    "device": {"action": "append", "metavar": "NAME", "help": "run only on these devices"},
    "python": {"action": "append", "metavar": "EXE", "help": "run the cells under this interpreter"},
    "require": {
        "action": "append",
        "metavar": "WHAT",
        "help": "fail without this device, mode or `dependencies`",
    },
    "label": {"metavar": "NAME", "help": "name this environment in the results"},
    "out": {"metavar": "DIR", "help": "write results.json, comment.md and report.html here"},
    "retries": {"type": int, "default": 0, "metavar": "N", "help": "rerun a failed cell up to N times"},
    "fresh": {"action": "store_true", "help": "start a new interpreter for each cell"},
    "shard": {"metavar": "I/N", "help": "run one part of the cases"},
    "durations-from": {"action": "append", "metavar": "RESULTS", "help": "balance shards by these results"},
    "ciflow": {
        "action": "append",
        "metavar": "NAME",
        "help": "select by ciflow label, beside ciflow/default",
    },
    "no-default-ciflow": {"action": "store_true", "help": "leave ciflow/default out unless it is named"},
}


def shared_options() -> dict[str, dict[str, Any]]:
    """`torchcase run --NAME` is pytest's `--torchcase-NAME`. The prefix avoids projects' own options."""
    return _OPTIONS


def pytest_addoption(parser: pytest.Parser) -> None:
    import argparse

    group = parser.getgroup("torchcase", "regression cases for PyTorch")
    for name, settings in _OPTIONS.items():
        group.addoption(f"--torchcase-{name}", **settings)
    # Private: how `torchcase run` passes on its paths, and the interpreters that it built for --torch.
    group.addoption("--torchcase-path", action="append", help=argparse.SUPPRESS)
    group.addoption("--torchcase-release", action="append", help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    from torchcase.plugin.collector import Collector
    from torchcase.plugin.recorder import RunLedger
    from torchcase.plugin.request import read_request
    from torchcase_reports.errors import UserError

    try:
        request = read_request(config)
    except UserError as error:
        raise pytest.UsageError(str(error)) from None
    collector = Collector(config, request)
    config.pluginmanager.register(collector, "torchcase-collector")
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(RunLedger(config, request, collector), "torchcase-recorder")
