"""Loads `results.json` and JUnit XML files as the runs that triage compares."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchcase_reports.errors import UserError
from torchcase_reports.files import check_size, read_bounded
from torchcase_reports.formats.junit import parse_junit
from torchcase_reports.formats.results import Results
from torchcase_reports.formats.results_file import parse_results
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.inputs import CiJob, ResultFile, Run

# White space, and the bytes of any byte order mark.
_BEFORE_CONTENT = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")


def parse_file(data: bytes, name: str) -> ResultFile:
    """Parse a file of either kind, going by its content and not its name."""
    check_size(len(data), name)
    start = data[:4096].lstrip(_BEFORE_CONTENT)[:1]
    if start == b"<":
        return parse_junit(data, name)
    if start in (b"{", b"[", b""):
        return parse_results(data, name)
    if data.startswith(_ARCHIVES):
        raise UserError(f"{name}: this is an archive. Unpack it and pass the files inside.")
    raise UserError(
        f"{name}: neither torchcase results nor JUnit XML. "
        "Pass the results.json of `torchcase run`, or the file of `pytest --junitxml`."
    )


def load_run(paths: Sequence[Path]) -> Run:
    """Load many files as one run. They must be from one commit, as far as they say."""
    files = _read_all(paths)
    commits: dict[str, Path] = {}
    for path, file in files.items():
        if commit := _commit(file):
            commits.setdefault(commit, path)
    if len(commits) > 1:
        (first, one), (second, other), *_ = commits.items()
        raise UserError(
            f"{one} is from commit {first[:12]} and {other} from {second[:12]}: one run cannot mix different "
            "commits. Pass a baseline with --base, and other trunk commits with --history."
        )
    return _run(files.values(), next(iter(commits), ""))


def load_history(paths: Sequence[Path]) -> list[Run]:
    """Load one run for each commit. A file that names no commit is a run of its own."""
    groups = grouped((_commit(file) or path, file) for path, file in _read_all(paths).items())
    return [_run(files, _commit(files[0])) for files in groups.values()]


def _read_all(paths: Sequence[Path]) -> dict[Path, ResultFile]:
    """Parse the files, and those in the folders. One that is named twice counts once."""
    found = {os.path.realpath(file): file for path in paths for file in _expand(path)}
    return {path: parse_file(read_bounded(path), str(path)) for path in found.values()}


def _expand(path: Path) -> list[Path]:
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        return [path]
    files = sorted([*path.rglob("results.json"), *path.rglob("*.xml")])
    if not files:
        raise UserError(f"{path}: this folder holds no results.json and no .xml file. Name the result files.")
    return files


def _commit(file: ResultFile) -> str:
    return file.commit if isinstance(file, Results) else ""


def _run(files: Iterable[ResultFile], commit: str) -> Run:
    return Run(tuple(CiJob(files=(file,)) for file in files), commit)
