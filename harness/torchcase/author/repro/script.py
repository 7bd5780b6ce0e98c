"""Puts the case's source, the mode and a probe together as a script."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from torchcase.author.repro.places import Speller, read
from torchcase.author.repro.probes import Probe, Subject, probe_for
from torchcase.author.repro.program import CaseSource
from torchcase.case.declaration import Case, release
from torchcase.case.header_rules import flatten
from torchcase.modes.names import EAGER, is_aoti, is_compile, is_export
from torchcase_reports.formats.results import Cell, Finding

_MODULES = (
    "contextlib",
    "faulthandler",
    "inspect",
    "io",
    "os",
    "re",
    "resource",
    "sys",
    "tempfile",
    "threading",
    "time",
)
# These two configure Inductor, and the other built-in backends reject them.
_INDUCTOR_OPTIONS = ("mode", "options")
_PLAIN_BACKENDS = ("eager", "aot_eager", "aot_eager_decomp_partition")


@dataclass(frozen=True)
class ReproScript:
    text: str
    # A pattern for what it prints on stderr when it shows the finding.
    evidence: str


def write_script(
    case: Case, program: CaseSource, cell: Cell, finding: Finding, backward: bool = False
) -> ReproScript:
    """`backward` adds the backward pass to a finding that does not name it."""
    reading = read(finding)
    holder = "program" if is_export(cell.mode) and reading.check != "source" else "model"
    is_plain = cell.device == "cpu" and not re.search(r"numpy|sparse|mkldnn", program.source)
    subject = Subject(reading, case.header, cell.mode, Speller(program.names, holder), is_plain)
    probe = probe_for(subject)
    probe = (
        replace(probe, backward=True) if backward and case.header.grad and not is_aoti(cell.mode) else probe
    )
    driver = _Driver(case, program, cell, subject, probe)
    parts = (_introduction(case, cell, finding), _preamble(case, program, cell), program.source)
    return ReproScript("\n\n".join(parts) + "\n\n\n" + driver.text() + "\n", probe.evidence)


def _introduction(case: Case, cell: Cell, finding: Finding) -> str:
    lines = [case.title or case.name, "", f"On torch {cell.torch}, {cell.mode}, {cell.device}:"]
    lines += textwrap.wrap(
        f"{finding.check}: {finding.message}", 100, initial_indent="  ", subsequent_indent="    "
    )
    text = "".join(c if c.isprintable() or c == "\n" else " " for c in "\n".join(lines))
    return '"""' + text.replace("\\", "\\\\").replace('"""', "'''") + '\n"""'


def _preamble(case: Case, program: CaseSource, cell: Cell) -> str:
    lines = [*program.future_imports]
    if case.header.env:
        lines += [
            "import os",
            "",
            *(f"os.environ[{k!r}] = {str(v)!r}" for k, v in case.header.env.items()),
            "",
        ]
    config = flatten(case.header.config)
    draws = [
        name for name in ("random", "numpy") if re.search(rf"\b(import|from) .*\b{name}\b", program.source)
    ]
    modules = (*draws, "torch", *sorted({f"torch._{name.partition('.')[0]}.config" for name in config}))
    lines += [*(f"import {module}" for module in modules), ""]
    lines += [f"torch._{name.replace('.', '.config.', 1)} = {value!r}" for name, value in config.items()]
    if cell.device.startswith("lazy"):
        lines += ["import torch._lazy.ts_backend", "torch._lazy.ts_backend.init()"]
    if cell.device != "cpu":
        lines.append(f"torch.set_default_device({cell.device!r})")
    lines += [f"{'numpy.' * (name == 'numpy')}random.seed(0)" for name in draws]
    return "\n".join((*lines, "torch.manual_seed(0)"))


class _Driver:
    def __init__(self, case: Case, program: CaseSource, cell: Cell, subject: Subject, probe: Probe) -> None:
        self._header = case.header
        self._program = program
        self._cell = cell
        self._subject = subject
        self._probe = probe
        self._has_calls = "calls" in program.names
        self._by_keyword = self._has_calls and not program.calls_are_positional
        self._has_args = self._has_calls or "args" in program.names
        self._has_kwargs = self._by_keyword or "kwargs" in program.names
        self._side = "compiled" if is_compile(cell.mode) else "exported"
        self._name = self._unused("reproduce")

    def text(self) -> str:
        body = self._body()
        used = [name for name in _MODULES if re.search(rf"(?<![\w.]){name}\.", "\n".join(body))]
        imports = [f"import {name}" for name in used]
        signature = f"def {self._name}({self._side if self._probe.seen else ''}):"
        lines = [] if self._header.grad else ["@torch.no_grad()"]
        lines += [signature, *_indent([*imports, *[""] * bool(imports), *body]), "", ""]
        return "\n".join((*lines, 'if __name__ == "__main__":', *_indent(self._main())))

    def _body(self) -> list[str]:
        probe = self._probe
        ending = [*probe.after, *([f"return {probe.seen}"] if probe.seen else [])]
        keeps_outputs = any(re.search(r"\boutputs\b", line) for line in ending)
        call = [*probe.before, *self._call(), *["outputs.append(output)"] * keeps_outputs]
        call = call if probe.makes_calls else []
        setup = [*probe.setup, *["outputs = []"] * keeps_outputs]
        making = self._making()
        if probe.seen and self._cell.mode != EAGER:
            one_line = len(making) == 1
            either = [f"{making[0]} if {self._side} else model"]
            making = either if one_line else ["program = model", f"if {self._side}:", *_indent(making)]
        if not self._has_calls:
            return [*setup, *making, *call, *ending]
        items = "calls()" if self._program.calls_is_function else "calls"
        if not (self._program.calls_is_function or self._program.calls_are_positional):
            items = "calls() if callable(calls) else calls"
        loop = [f"for number, {'item' if self._by_keyword else 'args'} in enumerate({items}, 1):"]
        if self._by_keyword:
            shared = 'globals().get("kwargs", {})' if "kwargs" in self._program.names else "{}"
            named = f"{{**{shared}, **item}}" if shared != "{}" else "item"
            loop += [f"    args, kwargs = ((), {named}) if isinstance(item, dict) else (item, {shared})"]
        if is_export(self._cell.mode):
            first = [*setup, *making] if self._subject.reading.check == "source" else making
            loop += _indent(["if number == 1:", *_indent(first)] if call else first)
            setup, making = [] if first is not making else setup, []
        last = self._subject.reading.call if call else 1
        stop = [f"if number == {last}:", "    break"] if call else ["break"]
        return [*setup, *making, *loop, *_indent([*call, *(stop if last else ())]), *ending]

    def _call(self) -> list[str]:
        lines = [f"output = program({self._arguments()})"]
        if self._probe.backward:
            lines += self._backward()
        if self._probe.around:
            lines = [f"with {self._probe.around}:", *_indent(lines)]
        if self._header.expect.raises or "isinstance(output, Exception)" in self._probe.seen:
            lines = ["try:", *_indent(lines), "except Exception as error:", "    output = error"]
        return lines

    def _backward(self) -> list[str]:
        lines = []
        if self._subject.reading.place.startswith("gradient of "):
            lines += [f"{self._subject.value}.grad = None", f"{self._subject.value}.retain_grad()"]
        if self._program.has_scalar_loss:
            return [*lines, "loss(output).backward()"]
        value = "loss(output)" if "loss" in self._program.names else "output"
        return [
            *lines,
            f"leaves = torch.utils._pytree.tree_flatten({value})[0]",
            'leaves = [leaf for leaf in leaves if getattr(leaf, "requires_grad", False)]',
            "# Unequal weights, because many wrong gradients cancel in a plain sum.",
            "weights = [torch.linspace(1, 2, leaf.numel()).reshape(leaf.shape).to(leaf) for leaf in leaves]",
            "torch.autograd.backward(leaves, weights)",
        ]

    def _arguments(self) -> str:
        return ", ".join(["*args"] * self._has_args + ["**kwargs"] * self._has_kwargs)

    def _making(self) -> list[str]:
        mode = self._cell.mode
        if is_export(mode):
            return [*self._wrapper(), *self._export()]
        if not is_compile(mode):
            return ["program = model"]
        backend = mode.removeprefix("compile.")
        left_out = _INDUCTOR_OPTIONS if backend in _PLAIN_BACKENDS else ()
        options = "".join(
            f", {key}={value!r}" for key, value in self._header.compile.items() if key not in left_out
        )
        return [f'program = torch.compile(model, backend="{backend}"{options})']

    def _wrapper(self) -> list[str]:
        """`dynamic_shapes` goes by the names of the parameters, so the wrapper then repeats them."""
        parameters = self._program.parameters
        named = parameters is not None and "dynamic_shapes" in self._program.names
        passed = ", ".join(parameters) if parameters and named else self._arguments()
        lines = [
            "class Wrapper(torch.nn.Module):",
            f"    def forward({', '.join(filter(None, ('self', passed)))}):",
        ]
        lines += [f"        return model({passed})", ""]
        if parameters is not None:
            lines.append("module = Wrapper()")
        else:
            lines.append("module = model if isinstance(model, torch.nn.Module) else Wrapper()")
        return ["module = model"] if self._program.is_module else lines

    def _export(self) -> list[str]:
        _, strictness, *rest = self._cell.mode.split(".")
        version = release(self._cell.torch).release[:2]
        shapes = ", dynamic_shapes=dynamic_shapes" * ("dynamic_shapes" in self._program.names)
        if strictness == "dynamo":
            return [f"program = torch._dynamo.export(module{shapes})({self._arguments()}).graph_module"]
        example = ("tuple(args)" if self._has_args else "()") + ", kwargs" * self._has_kwargs
        strict = f", strict={strictness == 'strict'}" * (version >= (2, 2))
        unflatten = "torch.export.unflatten" if version >= (2, 3) else "torch._export.unflatten.unflatten"
        steps = {
            "": ["program = exported.module()"],
            "unflatten": [f"program = {unflatten}(exported)"],
            "saveload": [
                "file = io.BytesIO()",
                "torch.export.save(exported, file)",
                "file.seek(0)",
                "program = torch.export.load(file).module()",
            ],
            "aoti": [
                'package = tempfile.mkdtemp() + "/model.pt2"',
                "torch._inductor.aoti_compile_and_package(exported, package_path=package)",
                "program = torch._inductor.aoti_load_package(package)",
            ],
        }
        return [f"exported = torch.export.export(module, {example}{shapes}{strict})", *steps["".join(rest)]]

    def _main(self) -> list[str]:
        probe, name = self._probe, self._name
        pool = [
            "from concurrent.futures import ProcessPoolExecutor",
            "from multiprocessing import get_context",
            "",
            'with ProcessPoolExecutor(1, get_context("spawn")) as other_process:',
        ]
        if not probe.seen:
            return [*pool, f"    other_process.submit({name}).result()"] if probe.watched else [f"{name}()"]
        eager, other = (self._unused(word) for word in ("eager", self._side))
        verdict = f'assert {other} == {eager}, f"eager {{{eager}!r}}, {self._side} {{{other}!r}}"'
        if probe.closeness is not None:
            verdict = f"torch.testing.assert_close({other}, {eager}{probe.closeness})"
        return [
            *pool[:3],
            "# Eager runs in a process of its own, so that both sides start from the same state.",
            pool[3],
            f"    {eager} = other_process.submit({name}, False).result()",
            f"{other} = {name}(True)",
            verdict,
        ]

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self._program.names else name


def _indent(lines: Iterable[str]) -> Sequence[str]:
    return [f"    {line}".rstrip() for line in lines]
