"""Puts a `repro` script together: a docstring, the settings and seeds, the program, and a check's probe."""

import re
import textwrap
from dataclasses import dataclass, replace

from msgspec import structs

from torchcase.case.declaration import Case, release
from torchcase.case.header_rules import flatten
from torchcase.checks import all_checks
from torchcase.checks.base.places import PlaceWriter
from torchcase.checks.base.probe import ProbeContext
from torchcase.explore.repro.case_source import CaseSource
from torchcase.explore.repro.declared_main import MainWriter
from torchcase.explore.repro.site_hooks import OF_THE_EXPORTED, Hooks, HookWriter
from torchcase.explore.repro.snippets import indent
from torchcase.modes import mode_named
from torchcase.modes.mode import literal
from torchcase_reports.formats.results import Cell, Finding

EMULATED = (
    "That was seen without a GPU: the Triton kernels were compiled for sm90, and interpreted on the CPU."
)
_WITHOUT_SITES = """\
if __import__("os").environ.get("REPRO_SIDE") == "eager":
    torch.compile = lambda model=None, **options: torch.compile if model is None else model"""
_AS_RANKS = """\
import os
import sys

if "RANK" not in os.environ:
    options = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node={count}"]
    os.execv(sys.executable, [sys.executable, "-m", "torch.distributed.run", *options, __file__])
# A rank may run this file again in a process of its own. Those form another group, on the next port.
os.environ["MASTER_PORT"] = str(int(os.environ["MASTER_PORT"]) + 1)
os.environ.pop("TORCHELASTIC_USE_AGENT_STORE", None)"""
_TEST_RUN = """\
import importlib.util
import os
import sys

import pytest


class ThisTest:
    def pytest_collection_finish(self, session):
        ThisTest.module = session.items[0].module
{collected}


# Run this file from the project's root. The test must run in this process, which has the hooks.
sys.path.insert(0, os.getcwd())
options = ["-q", "--capture=no", "-pno:randomly", *(["-n0"] if importlib.util.find_spec("xdist") else [])]
status = pytest.main([{test!r}, *options], plugins=[ThisTest()])"""
_SEEDS = {"random": "random.seed", "numpy": "numpy.random.seed"}


@dataclass(frozen=True)
class ReproScript:
    """A script's text, and how to tell that a run of it has shown the finding."""

    text: str
    # A pattern for what it prints on stderr when it shows the finding.
    evidence: str


def write_script(
    case: Case, program: CaseSource, cell: Cell, finding: Finding, fallback: bool = False
) -> ReproScript:
    """Writes the script for a finding. The `fallback` is a second try, for when the first does not show it.

    For a declared case, that adds the backward pass. A script case or a test is left to fail by itself.
    """
    mode, introduction = mode_named(cell.mode), _introduction(case, cell, finding)
    if is_for_a_gpu(cell, finding):
        cell = structs.replace(cell, device="cuda")
    context = ProbeContext(
        finding,
        case.header,
        mode,
        PlaceWriter(program.names, holder="program" if mode.recipe.state == "own" else "model"),
        is_plain=cell.device == "cpu" and not re.search(r"numpy|sparse|mkldnn", program.source),
        has_half=bool(re.search(r"float16|half\b|autocast", program.source)),
    )
    start = f"{introduction}\n\n{_preamble(case, program, cell, finding)}"
    if case.header.script:
        rest = _with_hooks(case, program, cell, context, fallback)
    else:
        rest = _with_main(program, cell, context, fallback)
    return replace(rest, text=f"{start}\n\n{rest.text}\n")


def is_for_a_gpu(cell: Cell, finding: Finding) -> bool:
    """Says whether an emulated GPU showed the finding. A plain script then needs a real one."""
    return mode_named(cell.mode).emulates_gpu or finding.check == "bounds"


def _with_main(program: CaseSource, cell: Cell, context: ProbeContext, adds_backward: bool) -> ReproScript:
    """Writes a declared case's source, and then a function that calls its model."""

    def writer_with(place_writer: PlaceWriter) -> MainWriter:
        spelt = replace(context, place_writer=place_writer)
        probe = all_checks()[context.finding.check].probe(spelt)
        if adds_backward and context.header.grad and context.mode.recipe.differentiable:
            probe = replace(probe, backward=True)
        return MainWriter(program, spelt, probe, release(cell.torch).release)

    # A first draft tells which of the case's globals the function's own variables hide.
    main = writer_with(replace(context.place_writer, hidden=writer_with(context.place_writer).local_names()))
    start = f"{_WITHOUT_SITES}\n\n" if main.disables_own_compile else ""
    return ReproScript(f"{start}{program.source}\n\n\n{main.text()}", main.evidence)


def _with_hooks(
    case: Case, program: CaseSource, cell: Cell, context: ProbeContext, uses_own_verdict: bool
) -> ReproScript:
    """Writes hooks on the sites, and then a script case's source or the lines that run a test."""
    finding, place_writer = context.finding, replace(context.place_writer, hidden=program.names)
    is_in_variable = finding.line or not finding.call
    if is_in_variable and finding.check in ("state", "gradients"):
        # The script's variables may have any name, even `output` or `model`.
        place_writer = replace(place_writer, parts_of_call=(), holder='globals()["model"]')
    if finding.check in OF_THE_EXPORTED and not context.mode.traces:
        place_writer = replace(place_writer, holder="program")
    context = replace(context, place_writer=place_writer)
    probe = all_checks()[finding.check].probe(context)
    has_targets = bool(case.suite and case.suite.targets)
    hooks = HookWriter(context, probe, program.source, cell, has_targets).hooks(uses_own_verdict)
    if case.suite:
        parts = [hooks.start.replace("globals()", "vars(ThisTest.module)"), _test_run(case, program, hooks)]
    else:
        parts = [hooks.start, program.source, hooks.end]
    own_verdicts = (one.actual for one in cell.findings if one.during == "script")
    evidence = next(own_verdicts, probe.evidence) if uses_own_verdict else probe.evidence
    return ReproScript("\n\n".join(filter(None, parts)), "" if evidence == "SystemExit" else evidence)


def _test_run(case: Case, program: CaseSource, hooks: Hooks) -> str:
    """Returns the lines that run one test in the project's own pytest."""
    collected = [*filter(None, [hooks.collected]), *_seeding(case, program)]
    text = _TEST_RUN.format(collected="\n".join(indent(indent(collected))), test=case.name)
    return "\n".join(filter(None, (text, hooks.end, "sys.exit(status)")))


def _introduction(case: Case, cell: Cell, finding: Finding) -> str:
    lines = [
        case.title or case.name,
        "",
        f"On torch {cell.torch}, {cell.mode}, {cell.device}{case.combination.suffix}:",
    ]
    lines += textwrap.wrap(
        f"{finding.check}: {finding.message}", 100, initial_indent="  ", subsequent_indent="    "
    )
    if is_for_a_gpu(cell, finding):
        lines += ["", EMULATED, "This script is for a real GPU, and has not been run on one."]
        lines += [
            "A GPU draws other random numbers than the CPU, so random inputs will differ from the cell's."
        ]
    text = "".join(c if c.isprintable() or c == "\n" else " " for c in "\n".join(lines))
    return '"""' + text.replace("\\", "\\\\").replace('"""', "'''") + '\n"""'


def _preamble(case: Case, program: CaseSource, cell: Cell, finding: Finding) -> str:
    lines = [*program.future_imports]
    variables = {name: str(value) for name, value in case.header.env.items()}
    if case.header.ranks:
        lines += [_AS_RANKS.format(count=case.header.ranks), ""]
    if variables:
        lines += [
            "import os",
            "",
            *(f"os.environ[{name!r}] = {value!r}" for name, value in variables.items()),
            "",
        ]
    config = flatten(case.header.config) | dict(finding.config)
    modules = (
        *_random_modules(case, program),
        "torch",
        *sorted({f"torch._{name.partition('.')[0]}.config" for name in config}),
    )
    lines += [*(f"import {module}" for module in (*modules, *case.header.preload)), ""]
    lines += [
        f"torch._{name.replace('.', '.config.', 1)} = {literal(value)}" for name, value in config.items()
    ]
    if cell.device.startswith("lazy"):
        lines += ["import torch._lazy.ts_backend", "torch._lazy.ts_backend.init()"]
    # A test places its tensors itself, unless it ran on the CPU.
    if cell.device != "cpu" and (not case.suite or is_for_a_gpu(cell, finding)):
        lines.append(f"torch.set_default_device({cell.device!r})")
    if case.header.script and not case.header.grad:
        lines.append("torch.set_grad_enabled(False)")
    if case.header.ranks and cell.device == "cuda":
        lines.append('torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))')
    return "\n".join((*lines, *_seeding(case, program)))


def _random_modules(case: Case, program: CaseSource) -> list[str]:
    """Returns those that the script must seed. A test's draws may be made in any of the project's files."""
    named = [name for name in _SEEDS if re.search(rf"\b(import|from) .*\b{name}\b", program.source)]
    return list(dict.fromkeys(["random", *named])) if case.suite else named


def _seeding(case: Case, program: CaseSource) -> list[str]:
    seed = 'int(os.environ["RANK"])' if case.header.ranks else "0"
    functions = (*(_SEEDS[name] for name in _random_modules(case, program)), "torch.manual_seed")
    lines = [f"{function}({seed})" for function in functions]
    if "default_rng" in program.source and "numpy" in _random_modules(case, program):
        # As the worker does, so that a generator without a seed draws what it drew in the cell.
        lines += ["import random", f"numpy.random.bit_generator.randbits = random.Random({seed}).getrandbits"]
    return lines
