"""The install action that `init` writes for pip, uv and Poetry projects, run with real uv and pip.

Two folders of empty wheels stand in for PyPI and for PyTorch's CPU index, and nothing else is reached.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import uv

from bot.bot_tools import assert_linters_pass
from bot.github_world import zipped
from bot.workflow_runner import git
from bot.workflow_syntax import expand, load
from torchcase.author.init.workflows import INSTALL_ACTION
from torchcase.cli import main

CUDA = "nvidia-cublas-cu12"
INDEXES = {
    "pypi": {
        "torch-2.0.1": [CUDA],
        "torch-2.6.0": [CUDA],
        "torch-2.9.1": [CUDA],
        "nvidia_cublas_cu12-12.0": [],
        "nvidia_ml_py-12.0": [],
        "einops-0.7": [],
        "einops-0.8": [],
    },
    "cpu": {"torch-2.0.1+cpu": [], "torch-2.6.0+cpu": [], "torch-2.9.1+cpu": []},
    "cu126": {"torch-2.6.0+cu126": [CUDA]},
}
# What Poetry 2 exports for the project below. Poetry itself is not run.
POETRY_EXPORT = f"""--extra-index-url https://download.pytorch.org/whl/cu126

einops==0.7 ; python_version >= "3.11" and python_version < "4.0"
{CUDA}==12.0 ; python_version >= "3.11" and platform_system == "Linux"
torch==2.6.0+cu126 ; python_version >= "3.11" and python_version < "4.0"
"""
PYTHON = """#!/bin/bash
case "$*" in
  "-m pip install --quiet uv") ;;
  "-m pip "*) exec "$OUTER_PYTHON" -m pip --python "$PREFIX/bin/python" "${@:3}" ;;
  "-m uv tool run "*" poetry export "*" --output "*) echo "$POETRY_EXPORT" >"${*: -1}" ;;
  "-m uv "*)
    if [[ "$3 $UV_TORCH_BACKEND" == "pip cpu" ]]; then export UV_INDEX="$INDEXES/cpu"; fi
    unset UV_TORCH_BACKEND
    exec "$PREFIX/bin/python" "$@" ;;
  *) exec "$PREFIX/bin/python" "$@" ;;
esac
"""
PACKAGE = """
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
[project]
name = "widgets"
version = "1"
requires-python = ">=3.11"
"""
PROJECTS = {
    "pip": {"pyproject.toml": f'{PACKAGE}dependencies = ["torch<2.7"]', "requirements.txt": "einops==0.7"},
    "uv": {
        "pyproject.toml": f"""{PACKAGE}dependencies = ["torch", "einops"]
[tool.uv.sources]
torch = {{ index = "gpu" }}
[[tool.uv.index]]
name = "gpu"
url = "INDEXES/cu126"
explicit = true
"""
    },
    "poetry": {
        "pyproject.toml": """[tool.poetry]
package-mode = false
[tool.poetry.dependencies]
python = "^3.11"
einops = "*"
torch = { version = "*", source = "gpu" }
""",
        "poetry.lock": "",
    },
}


def write_wheel(folder, stem, requires):
    name, version = stem.split("-")
    facts = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {one}" for one in requires)]
    files = {
        "METADATA": "\n".join(["Metadata-Version: 2.1", *facts]),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
        "RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-py3-none-any.whl"
    path.write_bytes(zipped({f"{stem}.dist-info/{file}": text for file, text in files.items()}))
    return path


def runners_python(prefix):
    """With uv. Like the one from setup-python it is no virtual environment, which uv treats differently."""
    library = Path(sysconfig.get_path("stdlib"))
    packages = prefix / "lib" / library.name / "site-packages"
    packages.mkdir(parents=True)
    for entry in library.iterdir():
        if entry.name not in ("site-packages", "EXTERNALLY-MANAGED"):
            packages.with_name(entry.name).symlink_to(entry)
    for shared in library.parent.glob("libpython*"):
        (prefix / "lib" / shared.name).symlink_to(shared)
    (packages.parent / "uv").symlink_to(uv.__path__[0])
    (prefix / "bin").mkdir()
    shutil.copy(sys.executable, prefix / "bin/python")
    (prefix / "bin/uv").symlink_to(uv.find_uv_bin())


class Checkout:
    def __init__(self, folder, files):
        self.root, self._prefix, indexes = folder / "my project", folder / "tool", folder / "indexes"
        for index, wheels in INDEXES.items():
            for stem, requires in wheels.items():
                wheel = write_wheel(indexes / index / stem.split("-")[0].replace("_", "-"), stem, requires)
                with wheel.with_name("index.html").open("a") as page:
                    page.write(f'<a href="{wheel.name}">{wheel.name}</a>')
        runners_python(self._prefix)
        (folder / "python").write_text(PYTHON)
        (folder / "python").chmod(0o755)
        self._environment = {
            "PATH": f"{folder}:/usr/bin:/bin",
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "GITHUB_ENV": str(folder / "env"),
            "PREFIX": str(self._prefix),
            "OUTER_PYTHON": sys.executable,
            "INDEXES": indexes.as_uri(),
            "POETRY_EXPORT": POETRY_EXPORT,
            "UV_OFFLINE": "1",
            "UV_DEFAULT_INDEX": f"{indexes.as_uri()}/pypi",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{indexes.as_uri()}/pypi",
        }
        for name, text in (files | {"src/widgets/__init__.py": ""}).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text.replace("INDEXES", indexes.as_uri()))
        if "[tool.uv." in files.get("pyproject.toml", ""):
            self.shell("python -m uv lock --python python --upgrade-package einops==0.7", check=True)
        git(self.root, "init", "--initial-branch=main")
        source = write_wheel(self.root / "$(exit 1) vendor", "torchcase-1", ["torch>=2.1"])
        assert main(["init", str(self.root), "--source", str(source)]) == 0

    def shell(self, script, check=False, **variables):
        command = ["bash", "-eo", "pipefail", "-c", script]
        environment = self._environment | variables
        return subprocess.run(
            command, cwd=self.root, env=environment, capture_output=True, text=True, check=check
        )

    def install(self, device="cpu"):
        action = load(self.root / ".github" / INSTALL_ACTION)
        inputs = {name: spec["default"] for name, spec in action["inputs"].items()} | {"device": device}
        step = action["runs"]["steps"][-1]
        return self.shell(step["run"], **{k: expand(v, {"inputs": inputs}) for k, v in step["env"].items()})

    def installed(self):
        return {path.stem for path in self._prefix.glob("**/*-packages/*.dist-info")}


@pytest.mark.parametrize("tool", PROJECTS)
def test_a_cpu_job_gets_the_projects_versions_and_no_cuda_and_the_linters_pass(tmp_path, tool):
    checkout = Checkout(tmp_path, PROJECTS[tool])
    done = checkout.install()
    assert done.returncode == 0, done.stderr
    project = set() if tool == "poetry" else {"widgets-1"}
    assert checkout.installed() == {"torch-2.6.0+cpu", "einops-0.7", "torchcase-1", *project}
    assert (tmp_path / "env").read_text() == "UV_TORCH_BACKEND=cpu\n"
    assert_linters_pass(checkout.root)


def test_a_gpu_job_gets_a_cuda_build_of_the_locked_version(tmp_path):
    checkout = Checkout(tmp_path, PROJECTS["uv"])
    checkout.install("cuda")
    assert {"torch-2.6.0", "nvidia_cublas_cu12-12.0"} <= checkout.installed()
    assert not (tmp_path / "env").exists()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_requirements_that_were_frozen_on_a_gpu_machine_bring_no_cuda(tmp_path, newline):
    frozen = (
        "--extra-index-url https://download.pytorch.org/whl/cu126\n-r more/base.txt\n"
        f"{CUDA}==12.0 \\\n    --hash=sha256:00 \\\n    --hash=sha256:11\n    # via torch\n"
        "nvidia-ml-py==12.0\ntorch==2.6.0+cu126 \\\n    --hash=sha256:22\n"
    )
    files = {"requirements.txt": frozen.replace("\n", newline), "more/base.txt": "einops==0.7"}
    checkout = Checkout(tmp_path, files)
    done = checkout.install()
    assert done.returncode == 0, done.stderr
    assert checkout.installed() == {"torch-2.6.0+cpu", "einops-0.7", "nvidia_ml_py-12.0", "torchcase-1"}


def test_with_no_project_the_newest_torch_is_installed(tmp_path):
    checkout = Checkout(tmp_path, {})
    checkout.install()
    assert checkout.installed() == {"torch-2.9.1+cpu", "torchcase-1"}


def test_a_torch_that_is_too_old_fails_the_step_and_is_not_swapped(tmp_path):
    checkout = Checkout(tmp_path, {"requirements.txt": "torch==2.0.1"})
    done = checkout.install()
    assert done.returncode != 0 and "conflicting dependencies" in done.stderr
    assert checkout.installed() == {"torch-2.0.1+cpu"}
