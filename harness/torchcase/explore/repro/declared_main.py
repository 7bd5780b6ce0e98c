"""Writes the end of a declared case's script: a function that applies the mode, calls the model and probes
it.
"""

import re
from symtable import symtable

from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.explore.repro import snippets
from torchcase.explore.repro.case_source import CaseSource
from torchcase.explore.repro.snippets import imports_for, indent

_POOL_IMPORTS = (
    "from concurrent.futures import ProcessPoolExecutor",
    "from multiprocessing import get_context",
)
_POOL = 'with ProcessPoolExecutor(1, get_context("spawn")) as other_process:'
# What a mode's steps expect, where the case does not define it.
_ABSENT = {"args": "()", "kwargs": "{}", "dynamic_shapes": "None"}
_ADOPT_MODULES = (
    "# Otherwise their weights would be traced as constants.",
    "for name, value in globals().items():",
    "    if isinstance(value, torch.nn.Module) and not hasattr(module, name):",
    "        module.add_module(name, value)",
)


class MainWriter:
    """Writes that function, and the `__main__` block that runs it for each side and compares them."""

    def __init__(
        self, program: CaseSource, context: ProbeContext, probe: Probe, release: tuple[int, ...]
    ) -> None:
        self._program = program
        self._context = context
        self._mode = context.mode
        self._probe = probe
        self.evidence = probe.evidence
        self.disables_own_compile = bool(probe.seen and re.search(r"\.compile\b", program.source))
        self._has_calls = "calls" in program.names
        self._by_keyword = self._has_calls and not program.calls_are_positional
        self._has_args = self._has_calls or "args" in program.names
        self._has_kwargs = self._by_keyword or "kwargs" in program.names
        self._name = self._unused("reproduce")
        self._step_imports, self._steps = snippets.mode_steps(context, release)

    def text(self) -> str:
        body = self._body()
        imports = [*imports_for(body), *self._step_imports]
        lines = [] if self._context.header.grad else ["@torch.no_grad()"]
        lines.append(f"def {self._name}({self._mode.side if self._probe.seen else ''}):")
        lines += indent([*imports, "", *body] if imports else body)
        return "\n".join((*lines, "", "", 'if __name__ == "__main__":', *indent(self._main())))

    def local_names(self) -> frozenset[str]:
        """Returns the function's local names, each of which hides a global of the case."""
        (function,) = (
            table
            for table in symtable(self.text(), "script", "exec").get_children()
            if table.get_name() == self._name
        )
        return frozenset(symbol.get_name() for symbol in function.get_symbols() if symbol.is_local())

    def _body(self) -> list[str]:
        probe = self._probe
        ending = [*probe.after, f"return {probe.seen}"] if probe.seen else [*probe.after]
        needs_loss = probe.backward and not self._program.has_scalar_loss
        definitions = snippets.default_loss_definitions() if needs_loss else []
        setup = [*probe.setup]
        call = self._call() if probe.makes_calls else []
        if any(re.search(r"\boutputs\b", line) for line in ending):
            definitions.append("outputs = []")
            call.append("outputs.append(output)")
        if not self._has_calls:
            return [*definitions, *setup, *self._binding_program(), *call, *ending]
        if not call:
            return [*definitions, *self._loop([*setup, *self._binding_program(), "break"]), *ending]
        if last := self._context.finding.call:
            call += [f"if number == {last}:", "    break"]
        if self._mode.traces:
            # The first call's arguments are the example.
            return [
                *definitions,
                *setup,
                *self._loop(["if number == 1:", *indent(self._binding_program()), *call]),
                *ending,
            ]
        return [*definitions, *setup, *self._binding_program(), *self._loop(call), *ending]

    def _loop(self, body: list[str]) -> list[str]:
        program = self._program
        if program.calls_is_function:
            items = "calls()"
        else:
            items = "calls" if program.calls_are_positional else "calls() if callable(calls) else calls"
        if not self._by_keyword:
            return [f"for number, args in enumerate({items}, 1):", *indent(body)]
        shared = 'globals()["kwargs"]' if "kwargs" in program.names else "{}"
        named = f"{{**{shared}, **item}}" if "kwargs" in program.names else "item"
        unpacking = f"args, kwargs = ((), {named}) if isinstance(item, dict) else (item, {shared})"
        return [f"for number, item in enumerate({items}, 1):", *indent([unpacking, *body])]

    def _call(self) -> list[str]:
        if self._program.has_scalar_loss:
            backward = ["loss(output).backward()"]
        else:
            backward = snippets.default_backward(
                "loss(output)" if "loss" in self._program.names else "output"
            )
        catches = self._probe.catches or bool(self._context.header.expect.raises)
        return snippets.call_lines(self._context, self._probe, self._arguments(), backward, catches)

    def _arguments(self) -> str:
        forms = {"*args": self._has_args, "**kwargs": self._has_kwargs}
        return ", ".join(form for form, is_used in forms.items() if is_used)

    def _binding_program(self) -> list[str]:
        """Returns the lines that bind `program`."""
        if self._mode.is_eager:
            return ["program = model"]
        lines = [*self._example(), *self._steps] if self._mode.traces else self._steps
        if not self._probe.seen:
            return lines
        if len(lines) == 1:
            return [f"{lines[0]} if {self._mode.side} else model"]
        return ["program = model", f"if {self._mode.side}:", *indent(lines)]

    def _example(self) -> list[str]:
        """Returns the lines that bind the names which an export mode's steps start from."""
        defined = {
            "args": self._has_args,
            "kwargs": self._has_kwargs,
            "dynamic_shapes": "dynamic_shapes" in self._program.names,
        }
        absent = [f"{name} = {value}" for name, value in _ABSENT.items() if not defined[name]]
        return [*(["module = model"] if self._program.is_module else self._wrapper()), *absent]

    def _wrapper(self) -> list[str]:
        """Returns the lines that wrap a function. With `dynamic_shapes`, they name its parameters."""
        parameters = self._program.parameters
        by_name = parameters and "dynamic_shapes" in self._program.names
        passed = ", ".join(parameters) if parameters and by_name else self._arguments()
        lines = snippets.wrapper_lines(passed)
        if self._program.packages or re.search(r"\bnn\b", self._program.source):
            lines += _ADOPT_MODULES
        if parameters is None:
            lines.append("module = model if isinstance(model, torch.nn.Module) else module")
        return lines

    def _main(self) -> list[str]:
        probe, name = self._probe, self._name
        call = f"{name}(True)" if probe.seen else f"{name}()"
        submit = f"other_process.submit({name}, True)" if probe.seen else f"other_process.submit({name})"
        eager, other = self._unused("eager"), self._unused(self._mode.side)
        binding = f"{other} = " if probe.seen else ""
        # The main process would give the caches another key than a spawned one.
        needs_own_process = self._mode.is_second_run or (probe.may_exit_cleanly and not probe.seen)
        lines = [_POOL, f"    {binding}{submit}.result()"] if needs_own_process else [binding + call]
        if probe.seen:
            lines.append(snippets.comparison(probe, eager, other, self._mode.side))
        if self._mode.is_second_run:
            lines = [
                "# The first process fills the graph caches, and the second finds them full.",
                'os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp()',
                *("for _ in range(2):", *indent(lines)),
            ]
        if probe.seen:
            lines = [
                "# Eager runs in a process of its own, so that both sides start from the same state.",
                *(['os.environ["REPRO_SIDE"] = "eager"'] if self.disables_own_compile else []),
                *(_POOL, f"    {eager} = other_process.submit({name}, False).result()"),
                *(['del os.environ["REPRO_SIDE"]'] if self.disables_own_compile else []),
                *lines,
            ]
        return [*imports_for(lines), *_POOL_IMPORTS, "", *lines] if needs_own_process or probe.seen else lines

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self._program.names else name
