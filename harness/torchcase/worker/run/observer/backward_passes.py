"""Records a script's own backward passes, and treats those under compiled autograd as calls of a site."""

from __future__ import annotations

import threading
from collections import Counter
from typing import Any

from ... import torch_compat
from ...record import failure
from ...record.arguments import Arguments
from ..sites.registry import Function, SiteRegistry
from .script_observer import ScriptObserver

MAX_BACKWARD_PASSES = 100


class BackwardPasses:
    """Hooks autograd's entry point, and records the gradients of the script's tensors after each pass."""

    def __init__(self, sites: SiteRegistry, observer: ScriptObserver) -> None:
        self._sites = sites
        self._observer = observer
        self._passes: Counter[str] = Counter()
        sites.patches.hook(f"torch.autograd:{torch_compat.BACKWARD_ENTRY}", self._backward)

    def _backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        sites = self._sites
        is_outermost = not (sites.should_pass_through() or self._observer.is_in_backward)
        if not is_outermost or threading.current_thread() is not threading.main_thread():
            return original(*args, **kwargs)
        if sites.compiled_autograd:
            return self._compiled(original, args, kwargs)
        self._observer.is_in_backward = True
        try:
            return self._recorded(original, args, kwargs) if self._is_wanted() else original(*args, **kwargs)
        finally:
            self._observer.is_in_backward = False

    def _is_wanted(self) -> bool:
        observer = self._observer
        is_comparable = (
            observer.has_called_with_grad and observer.compares_tensors and not observer.has_drifted
        )
        # gradcheck also passes gradients that are undefined, and takes None and zeros alike.
        is_programs = not (
            torch_compat.is_traced() or torch_compat.is_called_from("torch.autograd.gradcheck")
        )
        return is_comparable and is_programs and sum(self._passes.values()) < MAX_BACKWARD_PASSES

    def _recorded(self, original: Function, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        observer, recorder = self._observer, self._observer.context.recorder
        line, last = observer.script_line(), recorder.calls[-1]
        assert last.site is not None
        try:
            with observer.at_site(last.site), recorder.user_code("backward"):
                result = original(*args, **kwargs)
        except Exception as error:
            raised = observer.blame_site(error, failure.describe(error, "backward"), last.site)
            observer.checkpoint(self._key(line), last.key, {}, line, raised)
            raise
        self._record_gradients(line, last.key, result)
        return result

    def _compiled(self, original: Function, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        observer, results = self._observer, []
        recorded = len(observer.context.recorder.calls)
        observer.call(
            self._sites.compiled_autograd[-1],
            lambda: results.append(original(*args, **kwargs)),
            Arguments(),
        )
        # After a call that raised and was retried in eager, the gradients are those of no whole pass.
        if results and len(observer.context.recorder.calls) > recorded and observer.compares_tensors:
            self._record_gradients(
                observer.script_line(), observer.context.recorder.calls[-1].key, results[0]
            )
        return next(iter(results), None)

    def _record_gradients(self, line: str, after: str, result: Any) -> None:
        with torch_compat.without_overrides():
            tensors = self._observer.script_tensors.tensors().items()
            gradients = {
                f"{path}.grad": one.grad for path, one in tensors if one.requires_grad and one.is_leaf
            }
        values = {**gradients, "autograd.grad()": result} if result else gradients
        self._observer.checkpoint(self._key(line), after, values, line)

    def _key(self, line: str) -> str:
        self._passes[line] += 1
        return f"{line} {self._passes[line]}"
