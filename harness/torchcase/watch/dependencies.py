"""Records which files each case has loaded, and so which cases and which servers an edit affects.

The worker lists what each of its processes reads, writes and imports.
"""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path

from torchcase.interpreters.cache import cache_root
from torchcase.watch.file_changes import ChangeDetector
from torchcase.worker.protocol.jobs import Job, ProgramJob

# The unit that stands for all of the project's own tests. Any other unit is a case's path.
OWN_TESTS = "own tests"
_CODE = (".py", ".so", ".pyd", ".dylib")
_NEVER_EDITED = ("/proc/", "/sys/", "/dev/")


@dataclass(frozen=True)
class Edit:
    """A set of changed files, and what they affect."""

    files: Set[str] = frozenset()
    units: Set[str] = frozenset()
    # Whether a server has imported one of the files: for all cells, or as a case's `preload`.
    reaches_servers: bool = False
    reaches_preloaded: bool = False
    has_new_module: bool = False


class Dependencies:
    """The files that each unit and the servers have read. It lasts as long as the servers do."""

    def __init__(self, root: Path, changes: ChangeDetector) -> None:
        self._root = root
        self._changes = changes
        generated = (Path(tempfile.gettempdir(), name) for name in ("torchcase-links-", "torchinductor_"))
        self._ignored = (*_NEVER_EDITED, f"{cache_root() / 'kernels'}{os.sep}", *map(str, generated))
        self._servers_started = self._round_started = self._job_started = time.time_ns()
        self._by_servers: set[str] = set()
        self._preloaded: set[str] = set()
        self._files: defaultdict[str, set[str]] = defaultdict(set)
        # The last part of each name that a unit has tried to import.
        self._imports: defaultdict[str, set[str]] = defaultdict(set)
        # Where a new file could be imported from, and what each such folder holds.
        self._listings: dict[str, set[str]] = {}

    @property
    def folders(self) -> set[str]:
        return set(self._listings)

    def has_read(self, file: str) -> bool:
        return any(file in files for files in self._files.values())

    def start_round(self, units: Iterable[str]) -> None:
        self._round_started = self._job_started = time.time_ns()
        for unit in units:
            self._files[unit], self._imports[unit] = set(), set()

    def add(self, unit: str, file: str) -> None:
        self._changes.track(file, self._round_started)
        self._files[unit].add(file)
        self._track_folder(os.path.dirname(file))  # noqa: PTH120

    def record_job(self, job: Job, readings: bytes) -> None:
        """Takes the worker's list of what one job's processes read, wrote and imported."""
        named: defaultdict[str, set[str]] = defaultdict(set)
        for entry in os.fsdecode(readings).split("\0"):
            kind, _, name = entry.partition(" ")
            named[kind].add(name)
        for file in named["server"] - self._by_servers:
            self._changes.track(file, self._servers_started)
        self._by_servers |= named["server"]
        case, graph_cache = (job.case, job.graph_cache) if isinstance(job, ProgramJob) else ("", "")
        unit = OWN_TESTS if job.suite else case
        preloaded = self._watchable(named["preloaded"] - named["written"])
        self._preloaded |= preloaded
        for file in preloaded | self._watchable(named["read"] - named["written"]):
            if graph_cache and file.startswith(os.path.dirname(graph_cache)):  # noqa: PTH120
                continue
            if not file.endswith(_CODE):
                # C++ may have written it, as for torch.save. To rerun the case for that would never end.
                self._changes.accept_change(file, after=self._job_started)
            self.add(unit, file)
        for file in self._watchable(named["written"]):
            if file in self._changes:
                self._changes.accept_change(file, after=self._job_started)
        self._imports[unit] |= {name.rpartition(".")[2] for name in named["import"]}
        for folder in job.project.import_paths:
            self._track_folder(folder)
        self._job_started = time.time_ns()

    def effect_of(self, changed: Set[str]) -> Edit:
        """Works out what is affected by these files, and by any module that has appeared."""
        new = self._new_modules()
        importers = {unit for unit, names in self._imports.items() if not names.isdisjoint(new)}
        return Edit(
            files={*changed, *new.values()},
            units=importers | {unit for unit, files in self._files.items() if files & changed},
            reaches_servers=bool(self._by_servers & changed),
            reaches_preloaded=bool(importers or self._preloaded & changed),
            has_new_module=bool(new),
        )

    def _watchable(self, names: Iterable[str]) -> set[str]:
        files = (_source_of(os.path.normpath(os.path.join(self._root, name))) for name in names)  # noqa: PTH118
        return {file for file in files if file in self._changes or self._is_watchable(file)}

    def _is_watchable(self, file: str) -> bool:
        """Says whether a user might edit it. In the project, that includes folders and missing files."""
        path = Path(file)
        if file.startswith(self._ignored) or "__pycache__" in path.parts:
            return False
        if not path.is_relative_to(self._root):
            return os.path.isfile(file)  # noqa: PTH113 - it never raises
        # Each round rewrites pytest's cache.
        tags = (folder / "CACHEDIR.TAG" for folder in path.parents if folder.is_relative_to(self._root))
        is_cache = ".pytest_cache" in path.parts or any(map(os.path.isfile, tags))
        return file.endswith(_CODE) or not is_cache

    def _track_folder(self, folder: str) -> None:
        if folder not in self._listings and not _is_installed(folder):
            self._listings[folder] = _modules_in(folder)

    def _new_modules(self) -> dict[str, str]:
        """Returns the files of modules that have appeared, by the names that they are imported as."""
        before, self._listings = self._listings, {folder: _modules_in(folder) for folder in self._listings}
        new = (
            Path(folder, name) for folder, names in self._listings.items() for name in names - before[folder]
        )
        return {path.name.partition(".")[0]: str(path) for path in new}


def _source_of(file: str) -> str:
    folder, name = os.path.split(file)
    is_cached = folder.endswith("__pycache__") and name.endswith(".pyc")
    return f"{folder.removesuffix('__pycache__')}{name.partition('.')[0]}.py" if is_cached else file


def _is_installed(folder: str) -> bool:
    return f"{os.sep}lib{os.sep}python3" in folder or "site-packages" in folder


def _modules_in(folder: str) -> set[str]:
    try:
        with os.scandir(folder) as entries:
            return {
                entry.name
                for entry in entries
                if entry.name.partition(".")[0].isidentifier()
                and (entry.name.endswith(_CODE) or (entry.is_dir() and Path(entry, "__init__.py").exists()))
            }
    except OSError:
        return set()
