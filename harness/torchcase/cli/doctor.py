"""Check the interpreter, torch, compiler, devices and caches, and say what to do about anything missing."""

import argparse
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from torchcase.execute import toolchain
from torchcase.execute.launch import FORK_IS_SAFE
from torchcase.execute.machine import Machine
from torchcase.interpreters.cache import cache_root
from torchcase.interpreters.choice import Interpreter, choose_interpreters
from torchcase.judge.guards import NO_COMPILER, NO_GRAPH, failure_of
from torchcase_reports.errors import UserError


@dataclass(frozen=True)
class Diagnosis:
    state: Literal["ok", "note", "FAIL"]
    subject: str
    found: str
    advice: str = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--python", metavar="EXE", help="check this interpreter")


def execute(options: argparse.Namespace) -> int:
    interpreter = choose_interpreters([options.python] if options.python else [], [], None)[0]
    machine = Machine(Path.cwd(), (), fresh=False, worker_index=None)
    healthy = True
    try:
        for row in _rows(machine, interpreter):
            print(f"{row.state:<6}{row.subject:<14}{row.found}", flush=True)
            if row.advice:
                print(f"{'':<20}{row.advice}")
            healthy &= row.state != "FAIL"
    finally:
        machine.close()
    return 0 if healthy else 1


def _rows(machine: Machine, interpreter: Interpreter) -> Iterator[Diagnosis]:
    try:
        facts = machine.facts(interpreter)
    except UserError as error:
        yield Diagnosis("FAIL", "cache", str(error))
        return
    yield Diagnosis("ok", "interpreter", f"{interpreter.executable} {facts.python}".strip())
    if facts.error:
        yield Diagnosis(
            "FAIL", "torch", facts.error, "Install torch 2.1 or later there, or use `run --torch VERSION`."
        )
        return
    yield Diagnosis("ok", "torch", f"{facts.torch} on {facts.platform}")
    yield from _compiler(machine, interpreter)
    for device in ("cuda", "mps", "xpu"):
        answer = machine.facts(interpreter, device)
        if answer.device_count:
            yield Diagnosis("ok", device, f"{answer.device_count} available")
        elif device == "cuda":
            advice = "CUDA cells will be `unsupported`. They need a GPU and a CUDA build of torch."
            yield Diagnosis("note", device, answer.unsupported or answer.error, advice)
    if setback := machine.setback(interpreter):
        yield Diagnosis(
            "note", "isolation", f"no warm server: {setback}", "Results hold, but cells are slower."
        )
    else:
        how = "forks of a warm server" if FORK_IS_SAFE else "a new interpreter for each cell"
        yield Diagnosis("ok", "isolation", how)
    for name, advice in (("kernels", "delete the folder"), ("envs", "see `torchcase envs`")):
        yield Diagnosis(
            "ok",
            f"{name} cache",
            f"{cache_root() / name}: {_size(cache_root() / name)}; to free it, {advice}",
        )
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
    for mode in ("compile.eager", *["compile.inductor"] * bool(compiler), "export.strict"):
        trivial = machine.run_trivial_program(interpreter, mode, "cpu")
        graphs = trivial.answer.graphs
        if cause := failure_of(trivial) or trivial.answer.unsupported:
            needs = (
                "g++ or clang++ with OpenMP, and Python's headers" if "inductor" in mode else "a sound torch"
            )
            yield Diagnosis("FAIL", mode.partition(".")[0], f"{mode}: {cause}", f"This mode needs {needs}.")
        elif graphs and not graphs.count:
            yield Diagnosis("FAIL", "compile", f"{mode} captured no graph", NO_GRAPH)
        else:
            yield Diagnosis("ok", mode.partition(".")[0], f"{mode} runs a trivial program")
        if trivial.answer.vector_isa == "scalar":
            advice = "Bugs in vector code will not show. In a conda environment, install sleef."
            yield Diagnosis("note", "vector ISA", "none: Inductor emits scalar code", advice)
        elif trivial.answer.vector_isa:
            yield Diagnosis("ok", "vector ISA", trivial.answer.vector_isa)


def _size(folder: Path) -> str:
    total = sum(file.lstat().st_size for file in folder.rglob("*"))
    return f"{total / 2**20:,.0f} MiB"
