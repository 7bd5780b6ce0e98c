import contextlib
import os
from pathlib import Path

import pytest

from case_project import CaseProject
from shared_servers import SharedServers

IN_CI = ("2.1.2", "2.3.0", "2.6.0")


@pytest.fixture(scope="session")
def release_python():
    """The interpreter of another torch release, from the folder in TORCHCASE_TEST_RELEASES."""

    def find(version):
        python = Path(os.environ.get("TORCHCASE_TEST_RELEASES", ".envs/releases"), version, "bin", "python")
        if not python.exists():
            stop = pytest.fail if os.environ.get("CI") and version in IN_CI else pytest.skip
            stop(f"no environment for torch {version}: run .ci/install-releases {version}")
        return python.absolute()

    return find


@pytest.fixture(scope="session")
def shared_servers():
    with contextlib.closing(SharedServers()) as servers:
        yield servers


@pytest.fixture(scope="module", autouse=True)
def _borrow_servers(request, shared_servers):
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("own_servers"):
            patch.setattr("torchcase.execute.machine.Launcher", shared_servers.lend)
        yield


@pytest.fixture
def project(tmp_path):
    return CaseProject(tmp_path / "my project é")


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    """For a module whose tests share one run."""
    return CaseProject(tmp_path_factory.mktemp("project"))
