"""Loads pytest's configuration for the commands that run one cell without a pytest session."""

from pathlib import Path

import pytest

from torchcase_reports.errors import UserError


def load_pytest_config(case: Path, root: Path) -> list[Path]:
    """Imports the case's conftest.py files, which may set variables, and returns pytest's `pythonpath`.

    It asks pytest itself, which knows all the files that the setting may stand in.
    """
    found: list[Path] = []

    class IniReader:
        @pytest.hookimpl(tryfirst=True)
        def pytest_cmdline_main(self, config: pytest.Config) -> int:
            found.extend(config.getini("pythonpath"))
            return pytest.ExitCode.OK

    if pytest.main([str(case.parent), f"--rootdir={root}", "--capture=no"], plugins=[IniReader()]):
        raise UserError(f"{root}: pytest cannot start in this project. Put the error above right first.")
    return found
