"""Writes one experiment as the text of a case."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchcase.author.new import devices, torch_api
from torchcase.author.new.backward import find_loss
from torchcase.author.new.blocks import Script
from torchcase.author.new.claims import Claims
from torchcase.author.new.expectations import expectations
from torchcase.author.new.experiments import Experiment
from torchcase.author.new.flow import DataFlow
from torchcase.author.new.forward_blocks import end_forward_blocks
from torchcase.author.new.imports import distribution_of, missing_import
from torchcase.author.new.layout import Body, lay_out
from torchcase.author.new.notes import Remark, Unconvertible
from torchcase.author.new.observed import outside_state
from torchcase.author.new.printing import Printer
from torchcase.author.new.recorder import compiles_in_place
from torchcase.author.new.settings import extract_settings
from torchcase.author.new.slicing import DEVICE_NAMES, needed_steps
from torchcase.author.new.steps import MARK, TracedStep
from torchcase.author.syntax import parse, top_packages
from torchcase.case.toml_text import toml_value
from torchcase_reports.formats.results import EAGER

_TITLE_LENGTH = 200
_UNTITLED = "Say here, in one sentence, what goes wrong."


@dataclass(frozen=True)
class Draft:
    text: str
    notes: tuple[Remark, ...]


def write_draft(experiment: Experiment, script: Script, claims: Claims, flow: DataFlow, issue: str) -> Draft:
    """Raises Unconvertible."""
    notes = _check_convertible(experiment)
    first = experiment.first
    calls = [
        call for call in experiment.calls if not any(map(flow.products, call.within))
    ] or experiment.calls
    notes += [
        Remark(c.line, "this call is left out: it depends on a result")
        for c in experiment.calls
        if c not in calls
    ]
    loss, loss_notes = find_loss(flow, calls)
    needed = needed_steps(flow, calls, [first.subject, *first.preparations], loss.steps if loss else ())
    settings = extract_settings(flow, needed.steps)
    loss = loss if settings.grad else None
    steps = _with_one_subject(settings.steps, experiment, flow)
    everything = (*steps, *(loss.steps if loss else ()))
    _check_nothing_else_compiles(everything, flow)
    placement = devices.choose_placement(everything, flow.path)
    steps = [step for step in steps if not _sets_default_gpu(step, flow, placement)]
    expected, expected_notes = expectations(script, claims, flow, steps, first.compiles)
    observed = outside_state(flow, steps) if first.compiles else []
    if placement.lifts:
        steps = [replace(step, node=devices.lifted(step.node, flow.path)) for step in steps]
        if loss:
            loss = replace(
                loss, steps=tuple(replace(s, node=devices.lifted(s.node, flow.path)) for s in loss.steps)
            )
    if loss:
        steps, loss = end_forward_blocks(steps, loss)
    steps = _with_preamble(steps, loss.steps if loss else (), needed.unbound | {"contextlib"})
    declared = {capture.name: "model" for capture in experiment.captures}
    shapes = (name for step in first.preparations for name in step.binds if name.startswith("dynamic_shapes"))
    declared |= dict.fromkeys(shapes, "dynamic_shapes")
    body = lay_out(Body(tuple(steps), declared, loss, observed), Printer(script))
    dependencies, import_notes = _dependencies(steps)
    keys: dict[str, object] = {
        "issue": issue,
        "modes": [EAGER, *experiment.modes],
        "devices": placement.devices,
    }
    keys |= {"compile": first.options, "config": settings.config, "env": settings.env}
    keys = {key: value for key, value in keys.items() if value} | ({} if settings.grad else {"grad": False})
    if first.kind == "export" and first.strict is None and not claims.release:
        notes.append(Remark(experiment.line, "the report names neither `strict` nor a release, so both run"))
    notes += [*loss_notes, *needed.notes, *placement.notes, *expected_notes, *import_notes]
    header = _header(dependencies, keys | expected)
    return Draft(f"{_docstring(claims.title)}\n\n{header}\n{_checked(body, experiment)}\n", tuple(notes))


def _check_convertible(experiment: Experiment) -> list[Remark]:
    obstacles = [note for capture in experiment.captures for note in capture.obstacles]
    escapes = [note for capture in experiment.captures for note in capture.escapes]
    if not (experiment.calls and experiment.first.compiles):
        obstacles += escapes
    if obstacles:
        raise Unconvertible(obstacles[0].line, obstacles[0].text)
    if not experiment.calls:
        text = f"`{experiment.label}` is compiled here, but never called directly. Add a call with its inputs"
        raise Unconvertible(experiment.line, text)
    return [Remark(note.line, f"left out: {note.text}") for note in escapes]


def _with_one_subject(
    steps: Sequence[TracedStep], experiment: Experiment, flow: DataFlow
) -> list[TracedStep]:
    """Compiling the same object again changes nothing, even in a loop."""
    subject = experiment.first.subject
    repeats = {capture.name for capture in experiment.captures[1:]}
    result = [step for step in steps if not step.binds & repeats]
    made_outside = not any(s.loops for name in subject.reads for s in flow.sources(name, subject))
    if isinstance(subject.value, ast.Name) and subject.within and made_outside:
        index = subject.loops[0].index if subject.loops else subject.index
        moved = replace(subject, index=index, within=())
        result = [moved, *(step for step in result if step.index != subject.index)]
    return sorted(result, key=lambda step: step.index)


def _check_nothing_else_compiles(steps: Sequence[TracedStep], flow: DataFlow) -> None:
    for step in steps:
        for node in ast.walk(step.node):
            if flow.path(node) in torch_api.CAPTURING or (
                isinstance(node, ast.Call) and compiles_in_place(node)
            ):
                raise Unconvertible(
                    getattr(node, "lineno", 0) or step.line,
                    "the program compiles a part of itself here, so it has no eager run to compare with. "
                    "Compile the whole program instead",
                )


def _sets_default_gpu(step: TracedStep, flow: DataFlow, placement: devices.Placement) -> bool:
    is_switch = isinstance(step.value, ast.Call) and flow.path(step.value.func) == "torch.set_default_device"
    return is_switch and placement.lifts


def _with_preamble(
    steps: Sequence[TracedStep], loss: Sequence[TracedStep], unbound: frozenset[str]
) -> list[TracedStep]:
    """Imports come first, once each and only if used; then the device."""
    is_import = {step: isinstance(step.node, ast.Import | ast.ImportFrom) for step in steps}
    rest = [step for step in steps if not is_import[step]]
    used = {name for step in (*rest, *loss) for name in step.reads | step.reads_later}
    definitions = [f"{name} = {devices.DEVICE}" for name in sorted(unbound & used & {*DEVICE_NAMES})]
    if definitions or devices.DEVICE in used:
        definitions.insert(0, f"{devices.DEVICE} = torch.empty(0).device.type")
    if any("sys.path" in ast.unparse(step.node) for step in rest):
        # The imports may depend on what runs before them.
        imports, rest = [], list(steps)
    else:
        wanted = used | {"*", "annotations", "torch"}
        imports = [ast.unparse(step.node) for step in steps if is_import[step] and step.binds & wanted]
    added = filter(None, (missing_import(name, True) for name in sorted(unbound & used)))
    lines = dict.fromkeys((*imports, *added, "import torch"))
    ordered = sorted(
        lines, key=lambda line: ("__future__" not in line, "torch" in line, line != "import torch")
    )
    written = {ast.unparse(step.node): step.line for step in steps if is_import[step]}
    preamble = (
        TracedStep(-1, written.get(line, 1), _unplaced(line), "statement", (), (), (), 0)
        for line in (*ordered, *definitions)
    )
    return [*preamble, *rest]


def _unplaced(line: str) -> ast.stmt:
    """With no position, which the printer would take for one in the report."""
    return ast.increment_lineno(parse(line), -1).body[0]


def _dependencies(steps: Sequence[TracedStep]) -> tuple[list[str], list[Remark]]:
    packages = dict(_imported_packages(steps))
    notes = [
        Remark(
            line,
            f"the case imports `{package}`: add its distribution to `dependencies`, or its code to the case",
        )
        for package, line in packages.items()
        if not distribution_of(package)
    ]
    return sorted(filter(None, map(distribution_of, packages))), notes


def _imported_packages(steps: Sequence[TracedStep]) -> Iterator[tuple[str, int]]:
    for step in steps:
        for node in ast.walk(step.node):
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from ((package, node.lineno or step.line) for package in top_packages(node))


def _checked(body: str, experiment: Experiment) -> str:
    # A comment of the reporter's must not pass for the header.
    body = re.sub(r"^[ \t]*#\s*(///|\[+\s*tool\s*\.).*\n", "", body, flags=re.MULTILINE)
    try:
        tree = parse(body)
        # Only compiling finds a stray `return` or `nonlocal`. Nothing is run.
        compile(tree, "case", "exec", dont_inherit=True)
        if not any(MARK in getattr(node, "id", "") for node in ast.walk(tree)):
            return body
    except SyntaxError:
        pass
    raise Unconvertible(experiment.line, "cannot untangle the code around this. Move it to the top level")


def _docstring(title: str) -> str:
    words = "".join(character if character.isprintable() else " " for character in title).split()
    text = " ".join(words)[:_TITLE_LENGTH].replace("\\", "\\\\").replace('"', "'")
    return f'"""{text or _UNTITLED}"""'


def _header(dependencies: Sequence[str], keys: dict[str, object]) -> str:
    lines = [f"dependencies = {toml_value(dependencies)}"] if dependencies else []
    lines += ["[tool.torchcase]", *(f"{key} = {toml_value(value)}" for key, value in keys.items())]
    return "\n".join(f"# {line}" for line in ("/// script", *lines, "///"))
