"""Records a script's own backward passes, and treats those under compiled autograd as calls of a site."""

from __future__ import annotations

import threading
from collections import Counter
from typing import TYPE_CHECKING, Any

from ... import torch_compat
from ...record import failure
from ...record.arguments import Arguments
from .hub import Function, Hub

if TYPE_CHECKING:
    from .watch import Watch

MAX_BACKWARD_PASSES = 100


class BackwardPasses:
    def __init__(self, hub: Hub, watch: Watch) -> None:
        self.is_running = False
        self._hub = hub
        self._watch = watch
        self._passes: Counter[str] = Counter()
        hub.patches.hook(f"torch.autograd:{torch_compat.BACKWARD_ENTRY}", self._backward)

    def _backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        hub = self._hub
        if hub.passes_by() or self.is_running or threading.current_thread() is not threading.main_thread():
            return original(*args, **kwargs)
        if hub.autograd_doors:
            return self._compiled(original, args, kwargs)
        self.is_running = True
        try:
            return self._recorded(original, args, kwargs) if self._is_wanted() else original(*args, **kwargs)
        finally:
            self.is_running = False

    def _is_wanted(self) -> bool:
        watch = self._watch
        is_comparable = watch.has_called_with_grad and watch.compares_held and not watch.has_drifted
        # gradcheck also passes gradients that are undefined, and takes None and zeros alike.
        is_programs = not (
            torch_compat.is_traced() or torch_compat.is_called_from("torch.autograd.gradcheck")
        )
        return is_comparable and is_programs and sum(self._passes.values()) < MAX_BACKWARD_PASSES

    def _recorded(self, original: Function, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        watch, recorder = self._watch, self._watch.setting.recorder
        line, last = watch.own_line(), recorder.calls[-1]
        assert last.site is not None
        try:
            with watch.at(last.site), recorder.user_code("backward"):
                result = original(*args, **kwargs)
        except Exception as error:
            raised = watch.from_site(error, failure.describe(error, "backward"), last.site)
            watch.checkpoint(self._key(line), last.key, {}, line, raised)
            raise
        self._record_gradients(line, last.key, result)
        return result

    def _compiled(self, original: Function, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        watch, results = self._watch, []
        recorded = len(watch.setting.recorder.calls)
        watch.call(
            self._hub.autograd_doors[-1], lambda: results.append(original(*args, **kwargs)), Arguments()
        )
        # After a failure that is gone past, the gradients are those of no whole pass.
        if results and len(watch.setting.recorder.calls) > recorded and watch.compares_held:
            self._record_gradients(watch.own_line(), watch.setting.recorder.calls[-1].key, results[0])
        return next(iter(results), None)

    def _record_gradients(self, line: str, after: str, result: Any) -> None:
        with torch_compat.without_overrides():
            learning = {path: one for path, one in self._watch.held.tensors().items() if one.requires_grad}
            gradients = {f"{path}.grad": one.grad for path, one in learning.items() if one.is_leaf}
        values = {**gradients, "autograd.grad()": result} if result else gradients
        self._watch.checkpoint(self._key(line), after, values, line)

    def _key(self, line: str) -> str:
        self._passes[line] += 1
        return f"{line} {self._passes[line]}"
