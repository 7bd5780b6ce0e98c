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
        self._hub = hub
        self._watch = watch
        self._passes: Counter[str] = Counter()
        hub.patches.hook(f"torch.autograd:{torch_compat.BACKWARD_ENTRY}", self._backward)

    def _backward(self, original: Function, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        hub, watch = self._hub, self._watch
        if hub.passes_by() or threading.current_thread() is not threading.main_thread():
            return original(*args, **kwargs)
        if hub.autograd_doors:
            return self._compiled(original, args, kwargs)
        is_wanted = watch.has_called_with_grad and watch.compares_held and not watch.has_drifted
        with hub.inside(hub.compiles):
            if not is_wanted or sum(self._passes.values()) >= MAX_BACKWARD_PASSES or torch_compat.is_traced():
                return original(*args, **kwargs)
            recorder = watch.setting.recorder
            line, site = watch.own_line(), recorder.calls[-1].site
            assert site is not None
            try:
                with watch.at(site), recorder.user_code("backward"):
                    result = original(*args, **kwargs)
            except Exception as error:
                raised = watch.from_site(error, failure.describe(error, "backward"), site)
                watch.checkpoint(self._key(line), {}, line, raised)
                raise
            self._record_gradients(line, result)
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
            with self._hub.inside():
                self._record_gradients(watch.own_line(), results[0])
        return next(iter(results), None)

    def _record_gradients(self, line: str, result: Any) -> None:
        with torch_compat.without_overrides():
            learning = {path: one for path, one in self._watch.held.tensors().items() if one.requires_grad}
            gradients = {f"{path}.grad": one.grad for path, one in learning.items() if one.is_leaf}
        values = {**gradients, "autograd.grad()": result} if result else gradients
        self._watch.checkpoint(self._key(line), values, line)

    def _key(self, line: str) -> str:
        self._passes[line] += 1
        return f"{line} {self._passes[line]}"
