"""Replaces attributes of modules and classes in a way that can be suspended and resumed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from ... import entry_points, torch_compat
from ...import_hook import when_imported

_ABSENT = object()


class Patches:
    """A set of replaced attributes. Suspensions nest, and each `suspend` needs a `resume`."""

    def __init__(self) -> None:
        self._entries: list[tuple[Any, str, Any, Any]] = []
        self._suspensions = 0
        self._is_removed = False

    def set(self, owner: Any, name: str, value: Any) -> None:
        original = _own(owner, name)
        self._entries.append((owner, name, original, value))
        if not self._suspensions:
            _swap(owner, name, original, value)

    def hook_entry_points(self, kind: str, hook: Callable[..., Any]) -> None:
        """Hooks every function of this kind in `entry_points.py`."""
        for path in entry_points.paths(kind, torch_compat.RELEASE):
            self.hook(path, hook)

    def hook(self, path: str, hook: Callable[..., Any]) -> None:
        """Sends calls of `module:name`, if it exists, to `hook`, which first gets the original."""
        module, _, dotted = path.partition(":")
        *parents, name = dotted.split(".")

        def change(owner: Any) -> None:
            for parent in parents:
                owner = getattr(owner, parent, None)
            original = getattr(owner, name, None)
            if callable(original) and not self._is_removed:

                @functools.wraps(original)
                def hooked(*args: Any, **kwargs: Any) -> Any:
                    # The program may hold it under a name of its own, and call that while we are suspended.
                    return original(*args, **kwargs) if self._suspensions else hook(original, *args, **kwargs)

                torch_compat.never_compile(hooked.__code__)  # type: ignore[attr-defined]
                torch_compat.look_through(hooked, original)
                self.set(owner, name, hooked)

        when_imported(module, change)

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        self.suspend()
        try:
            yield
        finally:
            self.resume()

    def suspend(self) -> None:
        self._suspensions += 1
        for owner, name, original, ours in reversed(self._entries) if self._suspensions == 1 else ():
            _swap(owner, name, ours, original)

    def remove(self) -> None:
        """Removes the patches for good. Whoever has kept a hook under another name still reaches it."""
        self.suspend()
        self._entries.clear()
        self._suspensions, self._is_removed = 0, True

    def resume(self) -> None:
        self._suspensions -= 1
        for owner, name, original, ours in () if self._suspensions else self._entries:
            _swap(owner, name, original, ours)


def _own(owner: Any, name: str) -> Any:
    return owner.__code__ if name == "__code__" else vars(owner).get(name, _ABSENT)


def _swap(owner: Any, name: str, old: Any, new: Any) -> None:
    """Replaces `old` by `new`, unless the program has put in something of its own, such as a mock."""
    if _own(owner, name) is not old:
        return
    if new is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, new)
