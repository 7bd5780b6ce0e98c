"""Puts a program into a mode by following the host's recipe. The worker knows no mode by name."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .. import torch_compat
from ..errors import CaseError, Unsupported, did_you_mean
from ..protocol.jobs import ProgramJob
from ..protocol.recipe import Need, Recipe, Step
from ..protocol.tracing import Constant
from ..record import cost
from ..record.arguments import Arguments
from ..record.failure import first_line
from ..record.modules import module_tensors
from ..record.progress import Progress
from . import export_tracing, state
from .program import Program


@dataclass(frozen=True)
class Prepared:
    """What a mode made of the program."""

    run: Callable[..., Any]
    # Reads the state by the source's paths, where the mode keeps state apart from the source.
    read_state: Callable[[], dict[str, Any]] | None = None
    constants: tuple[Constant, ...] = ()
    # Learnable tensors that the mode turns into constants.
    detached: tuple[str, ...] = ()


def configure(job: ProgramJob) -> None:
    """Applies the header's `config`, before the case is executed."""
    for name, value in {**job.config, **job.variant.config}.items():
        section, *path, setting = name.split(".")
        owner = torch_compat.config_module(section)
        for part in path:
            owner = owner.setdefault(part, {}) if isinstance(owner, dict) else getattr(owner, part, None)
        if isinstance(owner, dict):
            owner[setting] = value
        elif hasattr(owner, setting):
            setattr(owner, setting, value)
        else:
            hint = did_you_mean(name, (f"{section}.{other}" for other in torch_compat.config_names(section)))
            raise CaseError(f"torch {torch.__version__} has no setting {name!r}.{hint}", header_word=setting)


def prepare(program: Program, example: Arguments, recipe: Recipe, progress: Progress) -> Prepared:
    """Runs the mode's steps on the program. A mode that exports traces it on the `example`."""
    if recipe.is_eager:
        return Prepared(program.model)
    steps = [step for step in recipe.steps if step.applies_to(torch_compat.RELEASE)]
    progress.enter(steps[0].stage)
    if recipe.backend:
        require_backend(recipe)
    if recipe.traces:
        with cost.timing():
            return _trace(program, example, recipe, steps, progress)
    names = {"torch": torch, "model": program.model}
    try:
        for step in steps:
            _execute(step, names, progress)
    except (TypeError, RuntimeError) as error:
        if not recipe.keywords:
            raise
        valid = torch_compat.compile_keywords()
        hint = "".join(did_you_mean(key, valid) for key in recipe.keywords if key not in valid)
        message = f"torch.compile refuses these options: {first_line(error)}.{hint}"
        raise CaseError(message, header_word="compile") from None
    return Prepared(names["program"])


def _trace(
    program: Program, example: Arguments, recipe: Recipe, steps: list[Step], progress: Progress
) -> Prepared:
    is_module = isinstance(program.model, torch.nn.Module)
    module = program.model if is_module else export_tracing.function_as_module(program, example)
    attributes = module_tensors(module) if is_module else {}
    copy = export_tracing.copy_of(example)
    names = {
        "torch": torch,
        "model": program.model,
        "module": module,
        "args": copy.args,
        "kwargs": copy.kwargs,
        "dynamic_shapes": program.body.get("dynamic_shapes"),
    }
    first, *later = steps
    _execute(first, names, progress)
    # Read now, since a later step may change the exported program.
    constants: tuple[Constant, ...] = ()
    detached: tuple[str, ...] = ()
    if "exported" in names:
        cost.count_nodes(names["exported"])
        constants = export_tracing.exported_constants(module, attributes, names["exported"])
        detached = export_tracing.detached_tensors(program, module, example)
    elif "name_map" in names:
        constants = export_tracing.mapped_constants(module, attributes, names["program"], names["name_map"])
    for step in later:
        _execute(step, names, progress)
    result = names["program"]

    # A function's wrapper holds the outer modules.
    outer = {state.attribute_for(name): name for name in state.outer_values(program)}

    def own_state() -> dict[str, Any]:
        if is_module:
            return state.prefixed(state.MODEL, module_tensors(result))
        held = ((path.partition("."), tensor) for path, tensor in module_tensors(result).items())
        return {outer.get(owner, owner) + dot + rest: tensor for (owner, dot, rest), tensor in held}

    readers: dict[str, Callable[[], dict[str, Any]]] = {"own": own_state, "hidden": dict}
    return Prepared(result, readers.get(recipe.state), constants, detached)


def _execute(step: Step, names: dict[str, Any], progress: Progress) -> None:
    progress.enter(step.stage)
    exec(compile(step.source, "<mode>", "exec", dont_inherit=True), names)


def require_needs(job: ProgramJob, body: Mapping[str, Any]) -> None:
    for need in job.recipe.needs:
        if job.device.startswith(need.device) and not _is_met(need, body):
            raise Unsupported(need.reason)


def _is_met(need: Need, body: Mapping[str, Any]) -> bool:
    if need.body_name and body.get(need.body_name) is None:
        return True
    if tuple(need.since) > torch_compat.RELEASE:
        return False
    try:
        return not need.importable or pkgutil.resolve_name(need.importable) is not None
    except (ImportError, AttributeError):
        return False


def require_backend(recipe: Recipe) -> None:
    if not torch_compat.dynamo_is_supported():
        raise Unsupported(f"torch {torch.__version__} has no torch.compile for this Python")
    if not torch_compat.knows_backend(recipe.backend):
        family = recipe.mode.removesuffix(recipe.backend)
        modes = [family + name for name in torch_compat.backend_names()]
        message = f"torch does not know the backend {recipe.backend!r}.{did_you_mean(recipe.mode, modes)}"
        raise CaseError(message, header_word=recipe.mode, is_unknown_backend=True)
