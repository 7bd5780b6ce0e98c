"""Manages the cache of base environments, with one folder for each release and provider.

Environments cannot be moved, so each is built in place under a lock. A marker written last makes it count: a
folder without one is what an interrupted build left, and is built again.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from filelock import FileLock, Timeout
from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from torchcase.interpreters.cache import cache_root
from torchcase.interpreters.releases.providers import Provider
from torchcase.interpreters.releases.tools import ToolFailure, python_in, run_tool, say
from torchcase_reports.errors import UserError

_MARKER = ".torchcase-ready"


@dataclass(frozen=True)
class CachedEnvironment:
    version: Version
    # The provider's name, with "-cpu" for CPU builds.
    flavour: str

    @property
    def name(self) -> str:
        return f"{self.version}-{self.flavour}"

    @property
    def folder(self) -> Path:
        return cache_root() / "envs" / self.name

    @property
    def base(self) -> Path:
        return self.folder / "base"


def ensure_base(version: Version, provider: Provider) -> CachedEnvironment:
    environment = CachedEnvironment(version, provider.name + ("-cpu" if provider.cpu_only else ""))
    if not is_ready(environment.base):
        with locked(environment):
            if not is_ready(environment.base):
                _build(environment, provider)
    return environment


def _build(environment: CachedEnvironment, provider: Provider) -> None:
    version = environment.version
    provider.require(SpecifierSet(f"=={version}"), str(version))
    say(f"installing torch {version} from {provider.source} in {environment.folder}")
    started = time.monotonic()
    try:
        # The whole folder goes: layers belong to the base they were built on.
        with building(environment.folder):
            provider.install(version, environment.base)
            run_tool([python_in(environment.base), "-I", "-c", "import torch"])
            mark_ready(environment.base)
    except ToolFailure as failure:
        raise UserError(
            f"cannot install torch {version} from {provider.source}. "
            f"Put right what follows, or try the other --provider.\n{failure}"
        ) from None
    say(f"torch {version} is ready ({time.monotonic() - started:.0f} s)")


def is_ready(folder: Path) -> bool:
    # The interpreter is often a link, which breaks when the machine's Python is upgraded.
    return (folder / _MARKER).is_file() and python_in(folder).exists()


def mark_ready(folder: Path) -> None:
    (folder / _MARKER).touch()


@contextmanager
def building(folder: Path) -> Iterator[None]:
    """Starts from an empty folder, and leaves none if the build fails."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


@contextmanager
def locked(environment: CachedEnvironment) -> Iterator[None]:
    locks = environment.folder.parent / ".locks"
    try:
        locks.mkdir(parents=True, exist_ok=True)
        lock = FileLock(locks / environment.name)
        try:
            lock.acquire(timeout=1)
        except Timeout:
            say(f"waiting for another run that is preparing torch {environment.version}")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
    except OSError as error:
        raise UserError(
            f"{error.filename or locks.parent}: cannot write there: {error.strerror}. "
            "Set TORCHCASE_CACHE_DIR to a folder with room for a few GB."
        ) from None


def cached_environments() -> list[CachedEnvironment]:
    found = []
    for folder in (cache_root() / "envs").glob("*-*/"):
        version, _, flavour = folder.name.partition("-")
        try:
            found.append(CachedEnvironment(Version(version), flavour))
        except InvalidVersion:
            continue
    return sorted(found, key=lambda environment: (environment.version, environment.flavour))


def remove(environment: CachedEnvironment) -> None:
    with locked(environment):
        for process in psutil.process_iter(["cmdline"]):
            program = next(iter(process.info["cmdline"] or ()), "")
            if Path(program).is_relative_to(environment.folder):
                raise UserError(
                    f"{environment.name} is in use by process {process.pid}. Remove it when that run ends."
                )
        # The marker goes first, so that an interrupted removal leaves nothing that looks usable.
        (environment.base / _MARKER).unlink(missing_ok=True)
        shutil.rmtree(environment.folder)
