import contextlib
import json
import os
from pathlib import Path

import pytest

from case_project import CaseProject
from checkout import RELEASES_IN_CI
from script_server import ScriptServer
from shared_servers import SharedServers

# Each takes a minute or so. One that started last would leave the other workers idle.
SLOWEST_FILES = (
    *("test_shipped_cases.py", "test_planted_bugs.py", "test_converted_cases_fail.py", "test_walkthrough.py"),
    *("test_trust.py", "test_shrink.py", "test_unchecked.py", "test_scripts.py", "test_locate.py"),
    *("test_workflows.py", "test_files_of_ad88983.py", "test_own_tests.py", "test_find.py"),
)
PRINTS_TOOLCHAIN = """
    import json, os
    def model():
        names = ("CXX", "TORCHINDUCTOR_CACHE_DIR", "GLIBC_TUNABLES", "ORT_DISABLE_TELEMETRY")
        print(json.dumps({name: os.environ[name] for name in names}))
"""

# Each process that uses Inductor would otherwise start an interpreter to try out the vector instructions.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")


def pytest_collection_modifyitems(items):
    places = {name: place for place, name in enumerate(SLOWEST_FILES)}
    items.sort(key=lambda item: places.get(item.path.name, len(places)))


@pytest.fixture(scope="session")
def release_python():
    """The interpreter of another torch release, from the folder in TORCHCASE_TEST_RELEASES."""

    def find(version):
        python = Path(os.environ.get("TORCHCASE_TEST_RELEASES", ".envs/releases"), version, "bin", "python")
        if not python.exists():
            stop = pytest.fail if os.environ.get("CI") and version in RELEASES_IN_CI else pytest.skip
            stop(f"no environment for torch {version}: run .ci/install-releases {version}")
        return python.absolute()

    return find


@pytest.fixture(scope="session")
def shared_servers():
    with contextlib.closing(SharedServers()) as servers:
        yield servers


@pytest.fixture(scope="module", autouse=True)
def _borrow_servers(request, shared_servers):
    with (
        contextlib.nullcontext() if request.node.get_closest_marker("own_servers") else shared_servers.lent()
    ):
        yield


@pytest.fixture(scope="session")
def run_script(shared_servers, tmp_path_factory):
    """`ScriptServer.run`. It shares the cells' kernels and precompiled headers."""
    project = CaseProject(tmp_path_factory.mktemp("toolchain"))
    project.add("toolchain", PRINTS_TOOLCHAIN)
    with shared_servers.lent():
        toolchain = json.loads(project.run("--device", "cpu").cell("toolchain").output)
    with contextlib.closing(ScriptServer(toolchain)) as server:
        yield server.run


@pytest.fixture
def project(tmp_path):
    return CaseProject(tmp_path / "my project é")


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    """For a module whose tests share one run."""
    return CaseProject(tmp_path_factory.mktemp("project"))
