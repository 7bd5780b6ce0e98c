"""Implements `torchcase doctor`, which checks that this machine can run cells, and says what is missing."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import click
from rich.table import Column

from torchcase.cli.parameters import python_option
from torchcase.execute import toolchain
from torchcase.execute.launch import FORK_IS_SAFE
from torchcase.execute.machine import Machine
from torchcase.interpreters.cache import cache_root, disk_usage
from torchcase.interpreters.choice import Interpreter, single_interpreter
from torchcase.judge.installation import NO_COMPILER, NO_GRAPH, failure_of
from torchcase.modes import mode_named
from torchcase.modes.families.compile import TRITON
from torchcase.show.tables import print_table
from torchcase_reports.errors import UserError

_DEVICES = ("cuda", "mps", "xpu")
_CPP_TOOLCHAIN = "g++ or clang++ with OpenMP, and Python's headers"
_TRIED_MODES = (("compile", "compile.eager"), ("compile", "compile.inductor"), ("export", "export.strict"))


@dataclass(frozen=True)
class Diagnosis:
    """One row of the output."""

    state: Literal["ok", "note", "FAIL"]
    subject: str
    found: str
    advice: str = ""


@click.command("doctor")
@python_option()
def command(python: str | None) -> int:
    """Check the interpreter, torch, compiler, devices and caches, and say how to get what is missing."""
    interpreter = single_interpreter(python)
    healthy = True
    with Machine(Path.cwd()) as machine:
        for row in _rows(machine, interpreter):
            # Each row is shown as soon as it is known, so the widths are fixed.
            columns = (Column(width=4), Column(width=13), Column())
            print_table([(row.state, row.subject, f"{row.found}\n{row.advice}".strip())], columns)
            healthy &= row.state != "FAIL"
    return 0 if healthy else 1


def _rows(machine: Machine, interpreter: Interpreter) -> Iterator[Diagnosis]:
    try:
        info = machine.info(interpreter)
    except UserError as error:
        yield Diagnosis("FAIL", "cache", str(error))
        return
    yield Diagnosis("ok", "interpreter", f"{interpreter.executable} {info.python}".strip())
    if info.error:
        yield Diagnosis(
            "FAIL", "torch", info.error, "Install torch 2.1 or later there, or use `run --torch VERSION`."
        )
        return
    yield Diagnosis("ok", "torch", f"{info.torch} on {info.platform}")
    yield from _compiler(machine, interpreter)
    for device in _DEVICES:
        info = machine.info(interpreter, device)
        if info.device_count:
            yield Diagnosis("ok", device, f"{info.device_count} available")
            yield from _modes(machine, interpreter, device)
        elif device == "cuda":
            advice = "CUDA cells will be `unsupported`. They need a GPU and a CUDA build of torch."
            yield Diagnosis("note", device, info.error or info.unsupported, advice)
    if reason := machine.fallback_reason(interpreter):
        yield Diagnosis(
            "note", "isolation", f"no warm server: {reason}", "Results hold, but cells are slower."
        )
    else:
        how = "forks of a warm server" if FORK_IS_SAFE else "a new interpreter for each cell"
        yield Diagnosis("ok", "isolation", how)
    for name, advice in (("kernels", "delete the folder"), ("envs", "see `torchcase envs`")):
        folder = cache_root() / name
        size = f"{disk_usage(folder) / 2**20:,.0f} MiB"
        yield Diagnosis("ok", f"{name} cache", f"{folder}: {size}; to free it, {advice}")
    if not any(map(shutil.which, ("micromamba", "mamba", "conda"))):
        yield Diagnosis(
            "note", "conda", "not found", "Install micromamba to use `--provider conda`. uv needs nothing."
        )


def _compiler(machine: Machine, interpreter: Interpreter) -> Iterator[Diagnosis]:
    compiler = toolchain.find_compiler(os.environ)
    if compiler is None:
        yield Diagnosis("FAIL", "compiler", "not found", NO_COMPILER)
    else:
        yield Diagnosis("ok", "compiler", f"{compiler}: {toolchain.compiler_version(compiler)}")
    yield from _modes(machine, interpreter, "cpu")
    trivial = machine.run_trivial_program(interpreter, TRITON, "cpu")
    if cause := failure_of(trivial) or trivial.answer.unsupported:
        yield Diagnosis("note", "compile", f"{TRITON.name}: {cause}", "Its cells will be `unsupported`.")
    else:
        yield Diagnosis("ok", "compile", f"{TRITON.name} runs a trivial program")


def _modes(machine: Machine, interpreter: Interpreter, device: str) -> Iterator[Diagnosis]:
    # As in a run, where a mode that does not work on a less common device is `unsupported`.
    is_common = device in ("cpu", "cuda")
    state: Literal["note", "FAIL"] = "FAIL" if is_common else "note"
    for subject, mode_name in _TRIED_MODES:
        mode = mode_named(mode_name)
        if mode.needs_cpp_compiler and toolchain.find_compiler(os.environ) is None:
            continue
        name = mode_name if device == "cpu" else f"{mode_name} on {device}"
        trivial = machine.run_trivial_program(interpreter, mode, device)
        graphs = trivial.answer.graphs
        if cause := failure_of(trivial) or trivial.answer.unsupported:
            needs = _CPP_TOOLCHAIN if mode.needs_cpp_compiler else "a sound torch"
            if mode.needs_cpp_compiler and device in ("cuda", "xpu"):
                needs = f"Triton, a GPU that it supports, and {needs}"
            yield Diagnosis(state, subject, f"{name}: {cause}", f"This mode needs {needs}.")
        elif graphs and not graphs.count:
            yield Diagnosis(state, subject, f"{name} captured no graph", NO_GRAPH if is_common else "")
        else:
            yield Diagnosis("ok", subject, f"{name} runs a trivial program")
        if trivial.answer.process.vector_isa == "scalar":
            advice = "Bugs in vector code will not show. In a conda environment, install sleef."
            yield Diagnosis("note", "vector ISA", "none: Inductor emits scalar code", advice)
        elif trivial.answer.process.vector_isa:
            yield Diagnosis("ok", "vector ISA", trivial.answer.process.vector_isa)
