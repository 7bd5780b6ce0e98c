"""Finds what .ci/install-bot-tools installs."""

import os
import shutil
import sysconfig
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
TOOLS = REPOSITORY / ".envs" / "bot-tools"
PROGRAMS = TOOLS / "conda" / "bin"
IN_CI = os.environ.get("CI") == "true"


def require(path):
    if not path.exists():
        give_up = pytest.fail if IN_CI else pytest.skip
        give_up(f"{path.name} is not installed: run .ci/install-bot-tools and install the dev extra")
    return path


def python_program(name):
    return require(Path(shutil.which(name, path=sysconfig.get_path("scripts")) or name))
