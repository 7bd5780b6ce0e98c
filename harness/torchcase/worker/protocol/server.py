"""The messages between the host and a fork server."""

from __future__ import annotations

from dataclasses import dataclass

from .jobs import Preload, ProjectPaths, TestSuite
from .recipe import Recipe


@dataclass(frozen=True)
class ServerSetup:
    """What a new server does before it forks jobs: collect a suite, import the compiler, then preload."""

    project: ProjectPaths = ProjectPaths()
    device: str = "cpu"
    gpu: str = ""
    suite: TestSuite | None = None
    preload: Preload = Preload()
    # The cases' folder, if a preloaded module lies there.
    case_folder: str = ""


@dataclass(frozen=True)
class ServerRequest:
    """Warm up with these recipes, fork a second server, or else run the jobs in these folders together."""

    warm: tuple[Recipe, ...] = ()
    derive: ServerSetup | None = None
    folders: tuple[str, ...] = ()


@dataclass(frozen=True)
class ServerReply:
    """The jobs' process ids and later each one's exit status, or why the server can no longer fork."""

    pids: tuple[int, ...] = ()
    ended: int = 0
    status: int = 0
    unsafe: str = ""
    # The preloaded module that is the cause.
    module: str = ""
