"""Add the GitHub workflows, the settings and a first case to a repository. Nothing is overwritten."""

import codecs
import json
import re
import subprocess
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from torchcase.author.init.installation import detect, searches_top_folder
from torchcase.author.init.workflows import already_scheduled, github_files
from torchcase.case.project import case_files, load_project
from torchcase.checks import check_names
from torchcase_reports.errors import UserError
from torchcase_reports.files import read_bounded, write_atomically
from torchcase_reports.settings.pyproject import Pyproject, read_pyproject

RESULTS_FOLDER = "torchcase-results/"
_USUAL_FOLDER = "cases"
_STARTER = Path(__file__).with_name("starter")


def set_up(folder: Path | None, source: str | None, branch: str | None) -> None:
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
    installation = detect(pyproject)
    repeats = already_scheduled(root)
    texts = github_files(root, source, branch, installation)
    files = {root / ".github" / name: text for name, text in texts.items() if name not in repeats}
    folder_name = _folder_for_cases(pyproject)
    case_paths = project.case_paths if folder_name == _USUAL_FOLDER else (root / folder_name,)
    if not any(case_files(path for path in case_paths if path.exists())):
        files[case_paths[0] / "first_case.py"] = (_STARTER / "first_case.py.txt").read_text("utf-8")
    settings = _with_settings(pyproject, folder_name)
    ignore_rules = _with_results_ignored(root)

    for path, text in files.items():
        is_there = path.exists() or path.is_symlink()
        if not is_there:
            write_atomically(path, text.encode())
        differs = is_there and not (path.is_file() and read_bounded(path) == text.encode())
        _say("kept" if is_there else "wrote", path, root, " (it differs from torchcase's)" if differs else "")
    if settings is not None:
        write_atomically(pyproject.path, settings)
    _say("kept" if settings is None else "wrote", pyproject.path, root, " (its [tool.torchcase] settings)")
    if ignore_rules is not None:
        write_atomically(root / ".gitignore", ignore_rules)
        _say("wrote", root / ".gitignore", root, f" (its line for {RESULTS_FOLDER})")
    for name, older in repeats.items():
        print(f"note: .github/{older} has a schedule. Delete it and run this again to get .github/{name}.")
    if installation.warning:
        print(f"warning: {installation.warning}")
    print(f"\nNext: try `torchcase run`, then commit these files to {branch}, which starts the bot.")


def _say(verb: str, path: Path, root: Path, note: str) -> None:
    print(f"{verb:<6}{path.relative_to(root) if path.is_relative_to(root) else path}{note}")


def _installed_from() -> str:
    origin = json.loads(metadata.distribution("torchcase").read_text("direct_url.json") or "{}")
    url, vcs = origin.get("url", ""), origin.get("vcs_info")
    if not url.startswith("https://"):
        raise UserError(
            "the workflows need a source to install torchcase from, and this copy came from a local path. "
            "Pass --source git+https://HOST/PATH@COMMIT, or a path inside the repository."
        )
    return f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else str(url)


def _checked_source(source: str, root: Path) -> str:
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
    is_settled = "torchcase" in document.get("tool", {}) or (root / _USUAL_FOLDER).exists()
    # setuptools never takes `tests` for a package.
    return "tests/cases" if searches_top_folder(root, document) and not is_settled else _USUAL_FOLDER


def _with_settings(pyproject: Pyproject, folder_name: str) -> bytes | None:
    """The file with the tables that it lacks at its end, or None if it lacks none."""
    before = pyproject.data
    existing = pyproject.document().get("tool", {}).get("torchcase")
    template = (_STARTER / "settings.toml").read_text("utf-8")
    blocks = template.replace(f'["{_USUAL_FOLDER}"]', f'["{folder_name}"]').split("\n\n\n")
    is_missing = (existing is None, *(key not in (existing or {}) for key in ("ciflow", "bot")))
    added = "\n\n".join(block.strip() for block, missing in zip(blocks, is_missing, strict=True) if missing)
    if not added:
        return None
    after = _appended(before, added)
    try:
        replace(pyproject, data=after).document()
    except UserError:
        raise UserError(
            f"{pyproject.path}: `tool` or `torchcase` is an inline table, which cannot be added to. "
            "Write it under a [tool.torchcase] heading, then run this again."
        ) from None
    return after


def _with_results_ignored(root: Path) -> bytes | None:
    """`.gitignore` with a line for the results folder, or None if it has one."""
    path = root / ".gitignore"
    before = read_bounded(path) if path.exists() else b""
    rules = {line.strip(b" /") for line in before.removeprefix(codecs.BOM_UTF8).splitlines()}
    return None if RESULTS_FOLDER.strip("/").encode() in rules else _appended(before, RESULTS_FOLDER)


def _appended(before: bytes, text: str) -> bytes:
    """After a blank line, and with the file's own line endings."""
    gap = "" if not before else "\n" if before.endswith(b"\n") else "\n\n"
    return before + f"{gap}{text}\n".replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()
