"""Finds what .ci/install-bot-tools installs."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from checkout import REPOSITORY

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


def assert_linters_pass(root):
    workflows = sorted((root / ".github/workflows").iterdir())
    for command in (
        [require(PROGRAMS / "actionlint"), f"-shellcheck={require(PROGRAMS / 'shellcheck')}", *workflows],
        [python_program("zizmor"), "--offline", "--strict-collection", ".github"],
    ):
        done = subprocess.run(command, cwd=root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
