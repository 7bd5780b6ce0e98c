"""Varies what surrounds a call. These hold for a whole graph, so the members of a batch share one."""

from dataclasses import replace
from functools import partial

from torchcase.explore.find.program import Change, Kind, Program


def _with_gradients(program: Program) -> Program:
    floats = {
        place: one
        for place, one in program.inputs.tensors.items()
        if "float" in one.dtype or "complex" in one.dtype
    }
    changed = {place: replace(one, requires_grad=True) for place, one in floats.items()}
    return replace(program.with_operands(changed), grad=True)


def _without_gradients(program: Program) -> Program:
    return replace(program, grad=False)


def _within(context: str, program: Program) -> Program:
    return replace(program, context=context)


def _converted(conversion: str, program: Program) -> Program:
    return replace(program, conversion=program.conversion + conversion)


GRADIENTS = Change(Kind.GRADIENTS, "gradients", _with_gradients)
NO_GRAD = Change(Kind.NO_GRAD, "no_grad", _without_gradients)
INFERENCE = Change(Kind.INFERENCE, "inference mode", partial(_within, "torch.inference_mode()"))
AUTOCAST = Change(Kind.AUTOCAST, "autocast", partial(_within, 'torch.autocast("cpu")'))
# These are for a module alone, and can differ within a batch.
TRAINING = tuple(
    Change(Kind.TRAINING, call, partial(_converted, f".{call}")) for call in ("eval()", "train()")
)
