"""Makes sure that no process outlives the host, even one that holds the GIL or left its session."""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import sys
from collections.abc import Container, Iterable
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def supervise(private_fds: Iterable[int]) -> None:
    """Forks, and returns in the child.

    The parent stays behind until that child ends or the host closes its stdin, and then kills every
    descendant.
    """
    if not hasattr(os, "fork"):
        return
    adopt_orphans()
    woken, wake = os.pipe()
    child = os.fork()
    if not child:
        os.close(woken)
        os.close(wake)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.setpgid(0, 0)
        die_with_parent()
        return
    for fd in private_fds:
        os.close(fd)
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    while True:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended or 0 in select.select([0, woken], [], [])[0] or set(os.read(woken, 512)) != {signal.SIGCHLD}:
            break
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    end_children()
    if ended and os.WIFSIGNALED(status):
        with contextlib.suppress(OSError):
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status) if ended else 1)


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def end_children(spare: Container[int] = ()) -> None:
    """Kills every descendant but those to `spare`. Each round's orphans become our own children."""
    while left := [pid for pid in children() if pid not in spare]:
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def has_children(pid: int) -> bool:
    """Says whether the process has children. True where the kernel does not list them."""
    with contextlib.suppress(OSError):
        lists = list(Path(f"/proc/{pid}/task").glob("*/children"))
        return not lists or any(map(Path.read_bytes, lists))
    return True


def children() -> list[int]:
    me = os.getpid()
    with contextlib.suppress(OSError):
        return [int(pid) for pid in Path(f"/proc/{me}/task/{me}/children").read_text().split()]
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == me:
                found.append(int(stat.parent.name))
    return found


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
