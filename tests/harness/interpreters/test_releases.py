"""uv is real here, and its index is a folder of tiny wheels. One test installs a real release with conda."""

import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from torchcase.case.project import Project, ProjectSettings
from torchcase.checks import check_names
from torchcase.cli import main
from torchcase.interpreters.releases import ensure_environment, resolve
from torchcase_reports.errors import UserError

WHEELS = [
    *(("torch", version, "") for version in ("2.0.1", "2.3.0", "2.3.1", "2.4.1", "2.9.1", "2.10.0")),
    ("numpy", "1.26.0", ""),
    ("setuptools", "69.0", ""),
    ("vision", "1.0", "torch==2.4.1"),
    ("vision", "2.0", "torch==2.9.1"),
    ("modern", "1.0", "torch>=2.9"),
    ("plain", "1.0", ""),
]


def write_wheel(folder, name, version, requires, code=""):
    (folder / name).mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(folder / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}/__init__.py", f"__version__ = {version!r}\n{code}")
        wheel.writestr(f"{info}/METADATA", metadata + (f"Requires-Dist: {requires}\n" if requires else ""))
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    links = (f'<a href="{file.name}">{file.name}</a>' for file in (folder / name).glob("*.whl"))
    (folder / name / "index.html").write_text("\n".join(links))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHCASE_CACHE_DIR", str(tmp_path / "my cache"))
    return tmp_path / "my cache" / "envs"


@pytest.fixture
def index(tmp_path, monkeypatch, cache):
    folder = tmp_path / "index"
    folder.mkdir()
    for wheel in WHEELS:
        write_wheel(folder, *wheel)
    monkeypatch.setenv("UV_DEFAULT_INDEX", folder.as_uri())
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    return folder


@pytest.fixture
def bare(tmp_path):
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project", check_names())


def versions_in(python, *names):
    script = "import sys; print(*(__import__(name).__version__ for name in sys.argv[1:]))"
    return subprocess.run([python, "-I", "-c", script, *names], capture_output=True, text=True).stdout.split()


def test_a_range_is_the_newest_patch_of_each_minor(index):
    assert resolve([">=2.3,<2.10"], ProjectSettings(), None) == ["2.3.1", "2.4.1", "2.9.1"]
    assert resolve(["2.10", "2.3.0", "<2.4", "2.3.*"], ProjectSettings(), "uv") == [
        "2.10.0",
        "2.3.0",
        "2.3.1",
    ]


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        ("newest", "neither a release nor a range"),
        ("", "neither a release nor a range"),
        ("2", "neither a release nor a range"),
        ("1.13.1", "needs torch 2.1 or later"),
        (">=3", "are: 2.3.1, 2.4.1, 2.9.1, 2.10.0"),
    ],
)
def test_bad_requests(index, request_, complaint):
    with pytest.raises(UserError, match=complaint):
        resolve([request_], ProjectSettings(), None)


def test_an_unknown_or_broken_release_leaves_nothing(index, bare, cache):
    with pytest.raises(UserError, match=r"no such release.*2\.3\.1, 2\.4\.1"):
        ensure_environment("2.5.7", [], bare, None)
    write_wheel(index, "torch", "2.5.0", "", "raise OSError('libfoo is missing')")
    with pytest.raises(UserError, match="libfoo is missing"):
        ensure_environment("2.5.0", [], bare, None)
    assert not list(cache.glob("2*"))


def test_dependencies_never_replace_torch(index, bare, capsys):
    wanted = ["modern", "vision", "torch>=2.9", "absent", "plain"]
    python = ensure_environment("2.4.1", wanted, bare, None)
    assert versions_in(python, "torch", "vision", "plain") == ["2.4.1", "1.0", "1.0"]
    said = capsys.readouterr().err
    assert "cannot install modern" in said
    assert "cannot install absent" in said
    write_wheel(index, "absent", "3.0", "")
    assert versions_in(ensure_environment("2.4.1", wanted, bare, None), "absent") == ["3.0"]


def test_the_project_is_importable(index, bare):
    (bare.root / "pyproject.toml").write_text(
        '[project]\nname = "mine"\nversion = "4.2"\ndependencies = ["plain", "torch>=2.9", "torchcase"]\n'
    )
    (bare.root / "src").mkdir()
    (bare.root / "src/mine.py").write_text(
        "import importlib.metadata, plain\n__version__ = importlib.metadata.version('mine')\n"
    )
    assert versions_in(ensure_environment("2.4.1", [], bare, None), "mine", "torch") == ["4.2", "2.4.1"]


def test_two_runs_build_once_and_a_third_needs_no_index(index, bare, capsys):
    with ThreadPoolExecutor() as pool:
        (python,) = set(pool.map(lambda _: ensure_environment("2.4.1", ["plain"], bare, None), range(2)))
    assert capsys.readouterr().err.count("installing torch") == 1
    shutil.rmtree(index)
    assert ensure_environment("2.4.1", ["plain"], bare, None) == python
    assert capsys.readouterr().err == ""


def test_what_an_interrupted_build_left_is_built_again(index, bare, cache, capsys):
    (cache / "2.4.1-uv/base/bin").mkdir(parents=True)
    (cache / "2.4.1-uv/base/bin/python").touch()
    assert main(["envs"]) == 0
    assert capsys.readouterr().out.split()[:2] == ["2.4.1-uv", "unfinished"]
    assert versions_in(ensure_environment("2.4.1", [], bare, None), "torch") == ["2.4.1"]


def test_removal(index, bare, cache, capsys):
    python = ensure_environment("2.4.1", [], bare, None)
    ensure_environment("2.9.1", [], bare, None)
    with subprocess.Popen([python, "-c", "input()"], stdin=subprocess.PIPE) as process:
        assert main(["envs", "remove", "2.4.1"]) == 4
        process.communicate(b"\n")
    assert "is in use" in capsys.readouterr().err
    assert main(["envs", "remove"]) == main(["envs", "remove", "../envs"]) == 4
    assert main(["envs", "remove", "2.4.1"]) == 0
    assert [folder.name for folder in cache.glob("2*")] == ["2.9.1-uv"]
    assert main(["envs", "remove", "--all"]) == 0
    assert not list(cache.glob("2*"))


@pytest.mark.releases
@pytest.mark.skipif(not shutil.which("micromamba") or sys.platform != "linux", reason="needs micromamba")
def test_a_real_release_from_conda_forge(cache, project, release_python, monkeypatch):
    # Compiling all of its bytecode would take longer than the rest of the test.
    monkeypatch.setenv("MAMBA_COMPILE_PYC", "false")
    release_python("2.6.0")  # Where that was installed, its packages are in micromamba's cache.
    project.add("needs", "import six\n\ndef model():\n    return torch.ones(1)\n", dependencies=["six"])
    project.add("cannot", dependencies=["six>99"])
    run = project.run("--torch", ">=2.6,<2.7", "--provider", "conda", "--device", "cpu")
    shutil.rmtree(cache)
    assert (run.cell("needs").verdict, run.cell("needs").torch[:5]) == ("pass", "2.6.0"), run.output
    assert run.cell("cannot").verdict == "unsupported"
