"""Adds the GitHub workflows, the settings and a first case to a repository. Nothing is overwritten."""

import codecs
import json
import re
import subprocess
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from torchcase.author.init.installation import detect, searches_top_folder
from torchcase.author.init.settings import STARTER, appended, with_settings
from torchcase.author.init.workflows import github_files
from torchcase.case.project import case_files, load_project
from torchcase.checks import check_names
from torchcase_reports.errors import UserError
from torchcase_reports.files import read_bounded, write_atomically
from torchcase_reports.settings.pyproject import Pyproject, read_pyproject

RESULTS_FOLDER = "torchcase-results/"
_USUAL_FOLDER = "cases"


def set_up(
    folder: Path | None,
    source: str | None,
    branch: str | None,
    tests: Sequence[str],
    targets: Sequence[str],
    finds: bool,
) -> None:
    root = folder or Path(_git(Path(), "rev-parse", "--show-toplevel") or ".")
    if not root.is_dir():
        raise UserError(f"{root}: not a folder. Name the repository's top folder.")
    source = _checked_source(source or _installed_from(), root)
    branch = branch or _trunk(root)
    if not re.fullmatch(r"[\w./-]+", branch):
        raise UserError(f"--branch {branch!r}: expected the name of a branch, such as main.")
    # Everything is read and checked before anything is written.
    project = load_project(root, check_names())
    pyproject = read_pyproject(root)
    runs_tests = bool(tests or project.settings.tests)
    if targets and not runs_tests:
        raise UserError("--target makes sites in a project's own tests. Name those with --tests PATH.")
    installation = detect(pyproject, runs_tests=runs_tests)
    texts = github_files(root, source, branch, installation, finds)
    files = {root / ".github" / name: text for name, text in texts.items()}
    keys = {"tests": [_checked_tests(path, root) for path in tests], "targets": _checked_targets(targets)}
    case_paths = [root / path for path in project.settings.paths]
    if not runs_tests and not case_paths:
        case_paths = [root / _folder_for_cases(pyproject)]
        if not pyproject.table():
            keys["paths"] = [case_paths[0].relative_to(root).as_posix()]
    if case_paths and not any(case_files(path for path in case_paths if path.exists())):
        files[case_paths[0] / "first_case.py"] = (STARTER / "first_case.py.txt").read_text("utf-8")
    settings = with_settings(pyproject, {key: values for key, values in keys.items() if values})
    ignore_rules = _with_results_ignored(root)

    for path, text in files.items():
        if path.exists() or path.is_symlink():
            is_same = path.is_file() and read_bounded(path) == text.encode()
            _say("kept", path, root, "" if is_same else " (it differs from torchcase's)")
        else:
            write_atomically(path, text.encode())
            _say("wrote", path, root, "")
    if settings is not None:
        write_atomically(pyproject.path, settings)
    _say("kept" if settings is None else "wrote", pyproject.path, root, " (its [tool.torchcase] settings)")
    if ignore_rules is not None:
        write_atomically(root / ".gitignore", ignore_rules)
        _say("wrote", root / ".gitignore", root, f" (its line for {RESULTS_FOLDER})")
    if installation.warning:
        print(f"warning: {installation.warning}")
    bless = ", and `torchcase bless` to record what fails today" if runs_tests else ""
    print(f"\nNext: try `torchcase run`{bless}. Then commit these files to {branch}, which starts the bot.")


def _say(verb: str, path: Path, root: Path, note: str) -> None:
    print(f"{verb:<6}{path.relative_to(root) if path.is_relative_to(root) else path}{note}")


def _installed_from() -> str:
    """Return the address that this copy of torchcase was installed from."""
    origin = json.loads(metadata.distribution("torchcase").read_text("direct_url.json") or "{}")
    url, vcs = origin.get("url", ""), origin.get("vcs_info")
    if not url.startswith("https://"):
        raise UserError(
            "the workflows need a source to install torchcase from, and this copy came from a local path. "
            "Pass --source git+https://HOST/PATH@COMMIT, or a path inside the repository."
        )
    return f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else str(url)


def _checked_source(source: str, root: Path) -> str:
    """Check `--source`, and spell it as the workflow passes it to the installer."""
    if "${{" in source or not source.isprintable():
        raise UserError(
            f"--source {source!r} would not stay text in a workflow. Give a plain address or path."
        )
    if "://" in source:
        address = re.sub(r"^[\w\[\],-]+\s*@\s*(?=\S+://)", "", source)
        if not re.match(r"\w[\w+]*://\S+$", address):
            raise UserError(f"--source {source!r} is not an address. Use git+https://HOST/PATH@COMMIT.")
        if re.match(r"[\w+]*https?://[^/]*@", address):
            raise UserError(
                "--source holds a credential, which would be committed. Leave it out of the address."
            )
        # pip would take a repository's page for an archive.
        is_archive = urlsplit(address).path.endswith((".whl", ".zip", ".tar.gz"))
        return f"git+{source}" if source.startswith("https://") and not is_archive else source
    path = next((found for found in (root / source, Path(source)) if found.exists()), None)
    if path is None:
        raise UserError(
            f"--source {source!r} is neither an address nor a path that exists. torchcase is not on PyPI: "
            "use git+https://HOST/PATH@COMMIT."
        )
    path, top = path.resolve(), root.resolve()
    if path.is_relative_to(top):
        return "." if path == top else f"./{path.relative_to(top).as_posix()}"
    print(f"warning: {path} is outside the repository, so only a runner that has that path can install it")
    return str(path)


def _checked_tests(text: str, root: Path) -> str:
    """Check a `--tests` path, and make it relative to the repository's top, as the settings hold it."""
    name, separator, test = text.partition("::")
    top = root.resolve()
    found = [path.resolve() for path in (Path(name), root / name) if name and path.exists()]
    inside = next((path for path in found if path.is_relative_to(top)), None)
    if inside is None or not text.isprintable():
        raise UserError(
            f"--tests {text!r}: no such file or folder in {top}. Name the project's pytest tests."
        )
    return inside.relative_to(top).as_posix() + separator + test


def _checked_targets(targets: Sequence[str]) -> list[str]:
    for glob in targets:
        if not re.fullmatch(r"[\w.*?\[\]!-]+", glob):
            raise UserError(f"--target {glob!r}: expected a glob of dotted names, such as 'mylib.*'.")
    return list(targets)


def _trunk(root: Path) -> str:
    if remote := _git(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    local = _git(root, "for-each-ref", "--format=%(refname:short)", "refs/heads").split()
    usual = [name for name in ("main", "master", "trunk") if name in local]
    return usual[0] if usual else _git(root, "branch", "--show-current") or "main"


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, errors="replace", check=False
        )
    except OSError:
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""


def _folder_for_cases(pyproject: Pyproject) -> str:
    root, document = pyproject.path.parent, pyproject.document()
    is_settled = bool(pyproject.table()) or (root / _USUAL_FOLDER).exists()
    # setuptools never takes `tests` for a package.
    return "tests/cases" if searches_top_folder(root, document) and not is_settled else _USUAL_FOLDER


def _with_results_ignored(root: Path) -> bytes | None:
    """Return `.gitignore` with a line for the results folder, or None if it has one."""
    path = root / ".gitignore"
    before = read_bounded(path) if path.exists() else b""
    rules = {line.strip(b" /") for line in before.removeprefix(codecs.BOM_UTF8).splitlines()}
    return None if RESULTS_FOLDER.strip("/").encode() in rules else appended(before, RESULTS_FOLDER)
