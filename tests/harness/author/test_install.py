"""The install action that `init` writes for pip, uv and Poetry projects, run with real uv and pip.

Two folders of empty wheels stand in for PyPI and for PyTorch's CPU index, and nothing else is reached.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
import uv

from reports.bot.bot_tools import assert_linters_pass
from reports.bot.github_world import zipped
from reports.bot.workflow_runner import git
from reports.bot.workflow_syntax import evaluate, expand, load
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
        "hypothesis-6": [],
    },
    "cpu": {"torch-2.0.1+cpu": [], "torch-2.6.0+cpu": [], "torch-2.9.1+cpu": []},
    "cu126": {"torch-2.6.0+cu126": [CUDA]},
    "cu128": {"torch-2.9.1+cu128": [CUDA]},
}
# What Poetry 2 exports for the project below. Poetry itself is not run.
POETRY_EXPORT = f"""--extra-index-url https://download.pytorch.org/whl/cu126

einops==0.7 ; python_version >= "3.11" and python_version < "4.0"
{CUDA}==12.0 ; python_version >= "3.11" and platform_system == "Linux"
torch==2.6.0+cu126 ; python_version >= "3.11" and python_version < "4.0"
"""
# Stands before the job's Python. It lends this environment's pip and uv, which would take seconds to install.
PYTHON = """#!/bin/bash
python="$(PATH="${PATH#*:}" command -v python)"
case "$*" in
  "-m venv "*) exec "$python" "$@" --without-pip ;;
  "-m pip install --quiet uv")
    ln -sf "$LENT_UV" "${python%/bin/python}"/lib/python3*/site-packages
    ln -sf "$LENT_UV_PROGRAM" "${python%/python}" ;;
  "-m pip "*) exec "$python" "$LENT_PIP/__pip-runner__.py" "${@:3}" ;;
  "-m uv tool run "*" poetry export "*" --output "*) echo "$POETRY_EXPORT" >"${*: -1}" ;;
  "-m uv "*)
    if [[ "$3 $UV_TORCH_BACKEND" == "pip cpu" ]]; then export UV_INDEX="$INDEXES/cpu"; fi
    unset UV_TORCH_BACKEND
    exec "$python" "$@" ;;
  *) exec "$python" "$@" ;;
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
    """Like the one in a runner's tool cache, it is no virtual environment."""
    library = Path(sysconfig.get_path("stdlib"))
    packages = prefix / "lib" / library.name / "site-packages"
    packages.mkdir(parents=True)
    for entry in library.iterdir():
        if entry.name not in ("site-packages", "EXTERNALLY-MANAGED"):
            packages.with_name(entry.name).symlink_to(entry)
    for shared in library.parent.glob("libpython*"):
        (prefix / "lib" / shared.name).symlink_to(shared)
    (prefix / "bin").mkdir()
    shutil.copy(sys.executable, prefix / "bin/python")


class Checkout:
    """A project in which `init` has run, on a runner that keeps its tool cache from job to job."""

    def __init__(self, folder, files, *options):
        self.root, self._folder, indexes = folder / "my project", folder, folder / "indexes"
        for index, wheels in INDEXES.items():
            for stem, requires in wheels.items():
                wheel = write_wheel(indexes / index / stem.split("-")[0].replace("_", "-"), stem, requires)
                with wheel.with_name("index.html").open("a") as page:
                    page.write(f'<a href="{wheel.name}">{wheel.name}</a>')
        runners_python(folder / "tool")
        (folder / "python").write_text(PYTHON)
        (folder / "python").chmod(0o755)
        self._runner = {
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "LENT_PIP": str(Path(sysconfig.get_path("purelib"), "pip")),
            "LENT_UV": uv.__path__[0],
            "LENT_UV_PROGRAM": uv.find_uv_bin(),
            "INDEXES": indexes.as_uri(),
            "UV_OFFLINE": "1",
            "UV_DEFAULT_INDEX": f"{indexes.as_uri()}/pypi",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{indexes.as_uri()}/pypi",
        }
        self.poetry_export = POETRY_EXPORT
        self.write(files | {"src/widgets/__init__.py": ""})
        git(self.root, "init", "--initial-branch=main")
        source = write_wheel(self.root / "$(exit 1) vendor", "torchcase-1", ["torch>=2.1"])
        assert main(["init", str(self.root), "--source", str(source), *options]) == 0

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text.replace("INDEXES", self._runner["INDEXES"]))
        if "[tool.uv" in files.get("pyproject.toml", ""):
            lock = [uv.find_uv_bin(), "lock", "--python", sys.executable, "--upgrade-package", "einops==0.7"]
            subprocess.run(lock, cwd=self.root, env=self._runner, capture_output=True, check=True)

    def install(self, device="cpu"):
        """Starts a job, and runs the action's shell steps until one fails."""
        self._job = Path(tempfile.mkdtemp(prefix="job ", dir=self._folder))
        for name in ("env", "path"):
            (self._job / name).touch()
        action = load(self.root / ".github" / INSTALL_ACTION)
        inputs = {name: spec["default"] for name, spec in action["inputs"].items()} | {"device": device}
        context = {"inputs": inputs}
        for step in action["runs"]["steps"]:
            if "run" in step and evaluate(step.get("if", "'yes'"), context):
                done = self.shell(
                    step["run"], **{k: expand(v, context) for k, v in step.get("env", {}).items()}
                )
                if done.returncode:
                    break
        return done

    def shell(self, script, **variables):
        """A further step of the job."""
        added = (self._job / "path").read_text().splitlines()
        environment = self._runner | self.exported() | variables
        environment |= {
            "PATH": os.pathsep.join(
                map(str, [self._folder, *added, self._folder / "tool/bin", "/usr/bin:/bin"])
            ),
            "RUNNER_TEMP": str(self._job),
            "GITHUB_ENV": str(self._job / "env"),
            "GITHUB_PATH": str(self._job / "path"),
            "POETRY_EXPORT": self.poetry_export,
        }
        command = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)

    def exported(self):
        return dict(line.split("=", 1) for line in (self._job / "env").read_text().splitlines())

    def installed(self):
        """What the job's `python` has."""
        listing = (
            "from importlib.metadata import *; [print(f'{d.name}-{d.version}') for d in distributions()]"
        )
        return set(self.shell('python -I -c "$LISTING"', LISTING=listing).stdout.split())


# What makes each project's torch 2.9.1.
UPGRADES = {"pip": ("torch<2.7", "torch"), "uv": ("cu126", "cu128"), "poetry": ("", "")}


@pytest.mark.parametrize("tool", PROJECTS)
def test_each_job_on_one_runner_gets_its_own_projects_versions_and_the_linters_pass(tmp_path, tool):
    checkout = Checkout(tmp_path, PROJECTS[tool])
    done = checkout.install()
    assert done.returncode == 0, done.stderr
    others = {"einops-0.7", "torchcase-1"} | (set() if tool == "poetry" else {"widgets-1"})
    assert checkout.installed() == {"torch-2.6.0+cpu", *others}
    assert checkout.exported()["UV_TORCH_BACKEND"] == "cpu"
    assert_linters_pass(checkout.root)

    checkout.write({name: text.replace(*UPGRADES[tool]) for name, text in PROJECTS[tool].items()})
    checkout.poetry_export = POETRY_EXPORT.replace("2.6.0+cu126", "2.9.1+cu128")
    done = checkout.install()
    assert checkout.installed() == {"torch-2.9.1+cpu", *others}, done.stderr


def test_a_gpu_job_gets_a_cuda_build_of_the_locked_version_even_after_a_cpu_job(tmp_path):
    checkout = Checkout(tmp_path, PROJECTS["uv"])
    checkout.install()
    checkout.install("cuda")
    assert {"torch-2.6.0", "nvidia_cublas_cu12-12.0"} <= checkout.installed()
    assert "UV_TORCH_BACKEND" not in checkout.exported()


CHOICE = f"""{PACKAGE}dependencies = ["einops"]
[TABLE]
cpu = ["torch<2.7"]
cu128 = ["torch"]
test = ["hypothesis"]
[tool.uv]
conflicts = [[{{ KIND = "cpu" }}, {{ KIND = "cu128" }}]]
DEFAULT
[tool.uv.sources]
torch = [{{ index = "cpu", KIND = "cpu" }}, {{ index = "cu128", KIND = "cu128" }}]
[[tool.uv.index]]
name = "cpu"
url = "INDEXES/cpu"
explicit = true
[[tool.uv.index]]
name = "cu128"
url = "INDEXES/cu128"
explicit = true
"""


@pytest.mark.parametrize(
    ("table", "kind", "default"),
    [
        ("project.optional-dependencies", "extra", ""),
        ("dependency-groups", "group", 'default-groups = ["cpu"]'),
    ],
    ids=["extras", "groups"],
)
def test_of_conflicting_builds_each_device_takes_its_own_beside_the_tests_needs(
    tmp_path, table, kind, default
):
    text = CHOICE.replace("TABLE", table).replace("KIND", kind).replace("\nDEFAULT", f"\n{default}")
    checkout = Checkout(tmp_path, {"pyproject.toml": text, "tests/test_a.py": ""}, "--tests", "tests")
    others = {"einops-0.7", "hypothesis-6", "torchcase-1", "widgets-1"}
    done = checkout.install()
    assert checkout.installed() == {"torch-2.6.0+cpu", *others}, done.stderr
    done = checkout.install("cuda")
    assert checkout.installed() == {"torch-2.9.1", "nvidia_cublas_cu12-12.0", *others}, done.stderr


@pytest.mark.parametrize("file", ["pyproject.toml", "uv.toml"])
def test_a_workspace_that_requires_another_uv_is_installed_with_its_other_settings(tmp_path, file):
    top = PROJECTS["uv"]["pyproject.toml"].replace('"einops"', '"einops", "part"')
    top = top.replace("[tool.uv.sources]", "[tool.uv.sources]\npart = { workspace = true }")
    member = {"part/pyproject.toml": PACKAGE.replace("widgets", "part"), "part/src/part/__init__.py": ""}
    checkout = Checkout(
        tmp_path, member | {"pyproject.toml": f'{top}[tool.uv.workspace]\nmembers = ["part"]'}
    )
    write_wheel(checkout.root / "wheels", "private-1", [])
    with (checkout.root / file).open("a") as settings:
        settings.write("[tool.uv]\n" if file == "pyproject.toml" else "")
        settings.write('required-version = "==0.5.14"\nfind-links = ["wheels"]\n')
    done = checkout.install()
    assert done.returncode == 0, done.stderr
    checkout.shell("python -m uv pip install private")
    assert checkout.installed() >= {"torch-2.6.0+cpu", "einops-0.7", "widgets-1", "part-1", "private-1"}


def test_a_project_for_one_patch_release_keeps_its_dependencies_on_another(tmp_path):
    patch = f"3.{sys.version_info.minor}.{int(not sys.version_info.micro)}"
    checkout = Checkout(tmp_path, {k: text.replace("^3.11", patch) for k, text in PROJECTS["poetry"].items()})
    checkout.poetry_export = f'torch==2.6.0 ; python_full_version == "{patch}"'
    done = checkout.install()
    assert checkout.installed() == {"torch-2.6.0+cpu", "torchcase-1"}, done.stderr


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
