"""Picks samples from the tables with which torch tests its own operators and modules."""

from __future__ import annotations

import dataclasses
import itertools
import random
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch

from ... import torch_compat
from ...errors import CaseError, did_you_mean
from ...protocol.samples import Sample, TorchSamples
from ...record.arguments import Arguments
from ...record.failure import first_line
from .value_source import SourceWriter

_SAMPLES_OF_ONE = 20
_CHOSEN_FROM = 200
_DTYPES = (torch.float32, torch.int64, torch.complex64, torch.bool)
# These hold whatever lay in memory, or nothing yet. Private and unsafe operators promise little, and the last
# two leave it to their callers in `nn.functional` to check the arguments.
_LEFT_OUT = re.compile(
    r"empty|new_empty|resize|unsafe_|nn\.Lazy|_(?!_)|torch\.ops|native_batch_norm|grid_sampler"
)


class _DrawsRandomNumbers(Exception):
    """An operator draws random numbers, so that none of its samples is wanted."""


def samples_matching(globs: Sequence[str], seed: int) -> TorchSamples:
    warnings.simplefilter("ignore")
    try:
        operators = [(info.name, _of_operator, info) for info in torch_compat.operator_infos()]
        modules = [
            (f"nn.{info.module_cls.__name__}", _of_module, info) for info in torch_compat.module_infos()
        ]
    except ImportError as error:
        raise CaseError(
            f"torch cannot list its samples: {first_line(error)}. Install that package."
        ) from None
    every = [*operators, *modules]
    patterns = [glob.removeprefix("torch.") for glob in globs]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name, _, _ in every):
            hint = did_you_mean(pattern, [name for name, _, _ in every]) or " Try 'nn.functional.*' or '*'."
            raise CaseError(f"--operators {pattern!r} matches none of torch's samples.{hint}")
    found, reasons = TorchSamples(), {}
    for name, samples_of, info in every:
        if any(fnmatchcase(name, pattern) for pattern in patterns):
            samples, reasons[name] = _samples_or_reason(name, samples_of, info, seed)
            found.samples += [dataclasses.replace(sample, name=name) for sample in samples]
    searched = {sample.name for sample in found.samples}
    for name, reason in reasons.items():
        if name not in searched:
            found.left_out.setdefault(reason, []).append(name)
    return found


def _samples_or_reason(
    name: str, samples_of: Callable[[Any, random.Random], Iterator[Sample]], info: Any, seed: int
) -> tuple[list[Sample], str]:
    if _LEFT_OUT.match(name):
        return [], "private, unsafe, lazy or uninitialized"
    torch.manual_seed(seed)
    try:
        samples = list(itertools.islice(samples_of(info, random.Random(seed)), _SAMPLES_OF_ONE))
    except _DrawsRandomNumbers:
        return [], "random"
    except Exception:  # noqa: BLE001 - a table may have no samples for the CPU, or need a package for them
        return [], "its samples cannot be listed or called on the CPU"
    with_tensors = [one for one in samples if any(operand.shape is not None for operand in one.operands)]
    return with_tensors, "no sample has a tensor and can be written as a plain call"


def _of_operator(info: Any, chooser: random.Random) -> Iterator[Sample]:
    dtype = next(one for one in _DTYPES if one in info.supported_dtypes("cpu"))
    function: Any = torch
    for part in info.name.split("."):
        function = getattr(function, part, None)
    is_function = callable(function)
    function = function if is_function else getattr(torch.Tensor, info.name)
    for given in _shuffled(info.sample_inputs("cpu", dtype), chooser):
        arguments = Arguments((given.input, *given.args), dict(given.kwargs))
        sample = SourceWriter().sample(arguments)
        if sample and _is_plain_call(function, arguments, sample):
            sample.callee, sample.method = (f"torch.{info.name}", "") if is_function else ("", info.name)
            sample.in_place = f"{info.name}_" if hasattr(torch.Tensor, f"{info.name}_") else ""
            yield sample


def _of_module(info: Any, chooser: random.Random) -> Iterator[Sample]:
    inputs = info.module_inputs_func(
        info, device="cpu", dtype=torch.float32, requires_grad=False, training=True
    )
    writer, kind = SourceWriter(), info.module_cls
    for given in _shuffled(inputs, chooser):
        if given.forward_input and getattr(torch.nn, kind.__name__, None) is kind:
            built = Arguments(tuple(given.constructor_input.args), dict(given.constructor_input.kwargs))
            module = info.module_cls(*built.args, **built.kwargs)
            writer.constructed[id(module)] = module, built
            sample = writer.sample(Arguments(tuple(given.forward_input.args), given.forward_input.kwargs))
            if sample and (callee := writer.source(module)):
                sample.callee, sample.is_module = callee, True
                yield sample


def _shuffled(samples: Any, chooser: random.Random) -> list[Any]:
    listed = list(itertools.islice(samples, _CHOSEN_FROM))
    return chooser.sample(listed, len(listed))


def _is_plain_call(function: Any, arguments: Arguments, sample: Sample) -> bool:
    """Says whether the call works as it is written."""
    before = torch.get_rng_state()
    try:
        result = function(*arguments.args, **arguments.kwargs)
    except Exception:  # noqa: BLE001 - a table may call its operator through a wrapper of its own
        return False
    if not torch.equal(before, torch.get_rng_state()):
        raise _DrawsRandomNumbers
    sample.returns_several = isinstance(result, (tuple, list))
    return True
