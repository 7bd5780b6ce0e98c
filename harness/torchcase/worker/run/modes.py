"""Turns the program into what a mode calls. A new family of modes is one function in `_FAMILIES`."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable

import torch

from .. import torch_compat
from ..protocol import CaseError, Job, Unsupported
from ..record.failure import first_line
from ..record.progress import Progress
from . import exporting
from .prepared import Prepared
from .program import Arguments, Program


def prepare(program: Program, example: Arguments, job: Job, progress: Progress) -> Prepared:
    if job.mode != "eager" and torch_compat.is_compiled(program.model):
        raise CaseError("`model` is already compiled, so eager is no reference. Remove its torch.compile.")
    return _FAMILIES[job.mode.partition(".")[0]](program, example, job, progress)


def apply_config(job: Job) -> None:
    for name, value in job.config.items():
        section, *path, setting = name.split(".")
        owner = torch_compat.config_module(section)
        for part in path:
            owner = owner.setdefault(part, {}) if isinstance(owner, dict) else getattr(owner, part, None)
        if isinstance(owner, dict):
            owner[setting] = value
        elif hasattr(owner, setting):
            setattr(owner, setting, value)
        else:
            hint = _hint(name, (f"{section}.{other}" for other in torch_compat.config_names(section)))
            raise CaseError(f"torch {torch.__version__} has no setting {name!r}.{hint}", setting)


def _eager(program: Program, example: Arguments, job: Job, progress: Progress) -> Prepared:
    return Prepared(program.model, module=program.model)


def _compile(program: Program, example: Arguments, job: Job, progress: Progress) -> Prepared:
    progress.enter("compile")
    backend = job.mode.partition(".")[2]
    if not torch_compat.dynamo_is_supported():
        raise Unsupported(f"torch {torch.__version__} has no torch.compile for this Python")
    if not torch_compat.knows_backend(backend):
        names = [f"compile.{name}" for name in torch_compat.backend_names()]
        raise CaseError(f"torch does not know the backend {backend!r}.{_hint(job.mode, names)}", job.mode)
    options = dict(job.compile)
    if backend in ("eager", "aot_eager", "aot_eager_decomp_partition"):
        # These two configure Inductor, and the other built-in backends reject them.
        options.pop("mode", None)
        options.pop("options", None)
    try:
        compiled = torch.compile(program.model, backend=backend, **options)
    except (TypeError, RuntimeError) as error:
        if not options:
            raise
        keywords = torch_compat.compile_keywords()
        hint = "".join(_hint(key, keywords) for key in options if key not in keywords)
        raise CaseError(
            f"torch.compile refuses these options: {first_line(error)}.{hint}", "compile"
        ) from None
    return Prepared(compiled, module=compiled)


def _hint(word: str, valid: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(valid), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


_FAMILIES: dict[str, Callable[[Program, Arguments, Job, Progress], Prepared]] = {
    "eager": _eager,
    "compile": _compile,
    "export": exporting.export,
}
