import os
import time
from types import SimpleNamespace

import pytest

from reports.bot import github_contract
from reports.bot.bot_driver import MERGING, Driver
from reports.bot.bot_tools import IN_CI, require
from reports.bot.github_server import TOKEN, GitHub
from reports.bot.github_world import REPO
from torchcase_reports.bot.github import api, repo


@pytest.fixture(scope="session")
def server():
    if IN_CI:
        require(github_contract.DESCRIPTION)
    github = GitHub()
    yield github
    github.close()


@pytest.fixture
def github(server):
    server.reset()
    yield server
    assert not server.violations, server.violations[0]


@pytest.fixture
def world(github):
    return github.world


@pytest.fixture(autouse=True)
def outside_actions(monkeypatch):
    """No test may see a real job's token, address or output files."""
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "TORCHCASE_COMMIT"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def bot(github, tmp_path, monkeypatch, capsys):
    root = tmp_path / "checkout"
    root.mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setenv("GITHUB_API_URL", github.url)
    monkeypatch.setenv("GITHUB_REPOSITORY", REPO)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    driver = Driver(github, root, monkeypatch, capsys)
    for module in (api, repo):
        monkeypatch.setattr(
            module, "time", SimpleNamespace(sleep=driver.sleeps.append, monotonic=time.monotonic)
        )
    return driver


@pytest.fixture
def pull(bot, world):
    """Approved, with a baseline, where merging is on."""
    bot.configure(MERGING)
    bot.tested()
    pull = world.open_pull()
    world.approve(pull)
    return pull
