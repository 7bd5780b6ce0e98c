"""Keeps a worker, and all that it starts, from changing files outside a few folders.

Linux has two means that need no privilege, and a machine may lack either, so each that works is used. In a
mount namespace, every other file system is read-only. Landlock refuses to write, create, delete, rename or
truncate, though not to change a file's permissions or times. Neither can be given to a thread that is already
running, so this comes before torch is imported.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

# Set by the host to a JSON list of the folders that stay writable.
WRITABLE_VARIABLE = "TORCHCASE_WRITABLE"

# System calls have had one number on all common architectures since these were added.
_MOUNT_SETATTR, _CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 442, 444, 445, 446
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_PRIVATE = 0x1000, 0x4000, 0x40000
_AT_FDCWD, _AT_RECURSIVE, _MOUNT_ATTR_RDONLY = -100, 0x8000, 1
_PR_SET_NO_NEW_PRIVS = 38
_ASK_VERSION, _PATH_BENEATH = 1, 1
# Earlier versions let any file be truncated.
_FIRST_FULL_LANDLOCK = 3
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
# Bits 4 to 13 are the rights to remove, to make each kind of file, and to move one between folders.
_ALL_CHANGES = _WRITE_FILE | _TRUNCATE | sum(1 << bit for bit in range(4, 14))
_SHARED_MEMORY = Path("/dev/shm")


def confine_if_asked() -> None:
    """Confines this process if the host asks for that, and ends it if the system has no means to."""
    if WRITABLE_VARIABLE in os.environ:
        folders = [Path(name).resolve() for name in json.loads(os.environ.pop(WRITABLE_VARIABLE))]
        if sys.platform != "linux" or not _confine(folders):
            sys.exit("this system allows neither Landlock (Linux 6.2) nor a mount namespace (Linux 5.12)")


def _confine(folders: Sequence[Path]) -> bool:
    has_namespace = _works_in_a_child(lambda: _mount_the_rest_read_only(folders))
    if has_namespace:
        folders = _mount_the_rest_read_only(folders)
    has_landlock = _landlock_version() >= _FIRST_FULL_LANDLOCK
    if has_landlock:
        _landlock_the_rest(folders)
    return has_namespace or has_landlock


def _works_in_a_child(step: Callable[[], object]) -> bool:
    """Tries a step in a fork. A system may allow the namespace and refuse the mounts, with no way back."""
    if not (pid := os.fork()):
        try:
            step()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def _mount_the_rest_read_only(folders: Sequence[Path]) -> Sequence[Path]:
    """Makes all but these folders read-only, and returns those that are then writable."""
    _enter_mount_namespace()
    # First, so that no later mount reaches the rest of the machine.
    _call("mount", None, b"/", None, _MS_REC | _MS_PRIVATE, None)
    for folder in folders:
        _call("mount", bytes(folder), bytes(folder), None, _MS_BIND | _MS_REC, None)
    _set_mount(Path("/"), _AT_RECURSIVE, add=_MOUNT_ATTR_RDONLY)
    # CUDA names its threads through /proc.
    for folder in (*folders, Path("/proc")):
        _set_mount(folder, 0, remove=_MOUNT_ATTR_RDONLY)
    if not _SHARED_MEMORY.is_dir() or any(folder.is_relative_to(_SHARED_MEMORY) for folder in folders):
        return folders
    # Locks and tensors that processes share are files there, so they get an empty one of their own.
    _call("mount", b"tmpfs", bytes(_SHARED_MEMORY), b"tmpfs", 0, None)
    return [*folders, _SHARED_MEMORY]


def _enter_mount_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        # Enough for root, who could not read other users' files from inside a user namespace.
        _call("unshare", _CLONE_NEWNS)
    except PermissionError:
        _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def _set_mount(folder: Path, flags: int, add: int = 0, remove: int = 0) -> None:
    attributes = struct.pack("=4Q", add, remove, 0, 0)
    _call("syscall", _MOUNT_SETATTR, _AT_FDCWD, bytes(folder), flags, attributes, len(attributes))


def _landlock_version() -> int:
    with contextlib.suppress(OSError):
        return _call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    return 0


def _landlock_the_rest(folders: Sequence[Path]) -> None:
    handled = struct.pack("=Q", _ALL_CHANGES)
    rules = _call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    allowed = dict.fromkeys(_devices(), _WRITE_FILE | _TRUNCATE) | dict.fromkeys(folders, _ALL_CHANGES)
    for path, rights in allowed.items():
        opened = os.open(path, os.O_PATH)
        _call("syscall", _ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", rights, opened), 0)
        os.close(opened)
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)


def _devices() -> Iterator[Path]:
    """Yields the files that are written to and store nothing: /dev/null, GPUs and the like, but no disk."""
    yield Path("/proc")
    for pattern in ("*", "dri/*", "accel/*", "nvidia-caps/*"):
        yield from (
            one for one in Path("/dev").glob(pattern) if not one.is_symlink() and one.is_char_device()
        )


def _call(function: str, *arguments: int | bytes | None) -> int:
    """Calls a function of the C library, and raises OSError if it fails."""
    words = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
