"""Puts the case's source, the mode and a probe together as a script."""

import re
import textwrap
from dataclasses import dataclass, replace

from torchcase.case.declaration import Case, release
from torchcase.case.header_rules import flatten
from torchcase.checks import all_checks
from torchcase.checks.base.places import Speller
from torchcase.checks.base.probe import Subject
from torchcase.explore.repro.driver import ScriptDriver
from torchcase.explore.repro.program import CaseSource
from torchcase.explore.repro.watcher import Watcher
from torchcase.modes import mode_named
from torchcase.modes.mode import literal
from torchcase_reports.formats.results import Cell, Finding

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
_SEEDS = {"random": "random.seed", "numpy": "numpy.random.seed"}


@dataclass(frozen=True)
class ReproScript:
    text: str
    # A pattern for what it prints on stderr when it shows the finding.
    evidence: str


def write_script(
    case: Case, program: CaseSource, cell: Cell, finding: Finding, fallback: bool = False
) -> ReproScript:
    """The `fallback` is for a finding that the first script does not show.

    For a declared case it adds the backward pass. For a script it relies on the script's own verdict.
    """
    mode = mode_named(cell.mode)
    speller = Speller(program.names, holder="program" if mode.recipe.state == "own" else "model")
    is_plain = cell.device == "cpu" and not re.search(r"numpy|sparse|mkldnn", program.source)
    has_half = bool(re.search(r"float16|half\b|autocast", program.source))

    start = _introduction(case, cell, finding), _preamble(case, program, cell, finding)
    if case.header.script:
        hidden = replace(speller, hidden=program.names)
        # What the script holds may have any name.
        is_held = finding.line or not finding.call
        hidden = (
            replace(hidden, parts_of_call=(), holder='globals()["model"]')
            if is_held and finding.check in ("state", "gradients")
            else hidden
        )
        subject = Subject(finding, case.header, mode, hidden, is_plain, has_half)
        probe = all_checks()[finding.check].probe(subject)
        before, after = Watcher(subject, probe, program.source, release(cell.torch).release).around(fallback)
        own_verdicts = (one.actual for one in cell.findings if one.during == "script")
        evidence = next(own_verdicts, probe.evidence) if fallback else probe.evidence
        text = "\n\n".join(filter(None, (*start, before, program.source, after))) + "\n"
        return ReproScript(text, "" if evidence == "SystemExit" else evidence)

    def driver_with(speller: Speller) -> ScriptDriver:
        subject = Subject(finding, case.header, mode, speller, is_plain, has_half)
        probe = all_checks()[finding.check].probe(subject)
        if fallback and case.header.grad and mode.recipe.differentiable:
            probe = replace(probe, backward=True)
        return ScriptDriver(program, subject, probe, release(cell.torch).release)

    driver = driver_with(replace(speller, hidden=driver_with(speller).local_names()))
    parts = (*start, *_uncompiled_reference(program, driver), program.source)
    return ReproScript("\n\n".join(parts) + "\n\n\n" + driver.text() + "\n", driver.evidence)


def _uncompiled_reference(program: CaseSource, driver: ScriptDriver) -> tuple[str, ...]:
    """For a declared case that compiles a part of itself."""
    return (_WITHOUT_SITES,) if driver.switches_sites_off else ()


def _introduction(case: Case, cell: Cell, finding: Finding) -> str:
    lines = [
        case.title or case.name,
        "",
        f"On torch {cell.torch}, {cell.mode}, {cell.device}{case.combination.suffix}:",
    ]
    lines += textwrap.wrap(
        f"{finding.check}: {finding.message}", 100, initial_indent="  ", subsequent_indent="    "
    )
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
    draws = [name for name in _SEEDS if re.search(rf"\b(import|from) .*\b{name}\b", program.source)]
    modules = (*draws, "torch", *sorted({f"torch._{name.partition('.')[0]}.config" for name in config}))
    lines += [*(f"import {module}" for module in (*modules, *case.header.preload)), ""]
    lines += [
        f"torch._{name.replace('.', '.config.', 1)} = {literal(value)}" for name, value in config.items()
    ]
    if cell.device.startswith("lazy"):
        lines += ["import torch._lazy.ts_backend", "torch._lazy.ts_backend.init()"]
    if cell.device != "cpu":
        lines.append(f"torch.set_default_device({cell.device!r})")
    if case.header.script and not case.header.grad:
        lines.append("torch.set_grad_enabled(False)")
    if case.header.ranks and cell.device == "cuda":
        lines.append('torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))')
    seed = 'int(os.environ["RANK"])' if case.header.ranks else "0"
    lines += [f"{_SEEDS[name]}({seed})" for name in draws]
    return "\n".join((*lines, f"torch.manual_seed({seed})"))
