"""Writes programs as case files: one alone, or many in one graph."""

import itertools
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy

from torchcase.case.preamble import preamble
from torchcase.explore.find.program import Inputs, Number, Operand, Program
from torchcase.worker.protocol.samples import OPERAND

# Programs that differ only in their values, and so share a graph.
Rounds = Sequence[Program]

_OPERAND = re.compile(OPERAND.format(r"(\d+)"))
_NOT_FINITE = re.compile(r"\b(inf|nan)\b")
_ALWAYS_SPELLED = 16
_MEMBER = re.compile(r"^(?:output|args)\[(\d+)\]|\bmember_(\d+)\b")
_ATTEMPTS = """
def differentiate(output):
    if output is NotImplemented:
        raise NotImplementedError
    if isinstance(output, (dict, tuple, list)):
        for part in output.values() if isinstance(output, dict) else output:
            differentiate(part)
    elif isinstance(output, torch.Tensor) and output.requires_grad:
        output.backward(torch.ones_like(output), retain_graph=True)


def attempt(member, inputs):
    try:
        with {context}:
            args, kwargs = inputs()
            differentiate(member(*args, **kwargs))
    except Exception as error:
        return type(error).__name__ + ": " + str(error).strip().partition("\\n")[0]
    return ""


def model(number):
    member, calls = members[number]
    return [attempt(member, inputs) for inputs in calls]


calls = [(number,) for number in range(len(members))]
"""


def keys_of(program: Program) -> dict[str, Any]:
    keys = {key: value for key, value in program.start.keys.items() if key != "grad"}
    return keys if program.grad else {**keys, "grad": False}


def case_code(rounds: Rounds) -> str:
    """Writes the body of a case that calls one program with each set of values."""
    program = rounds[0]
    every = [*program.earlier, *(one.inputs for one in rounds)]
    calls = [_call(program, inputs) for inputs in every]
    lines = [program.start.setup, _definition(program, "model", is_copy=False)]
    statements, args, keywords = calls[-1]
    if len(calls) == 1 and not program.context:
        return "\n".join((*lines, *statements, f"args = {args}", *_if_any("kwargs = ", keywords)))
    # One dict serves all calls, so each call fills it anew.
    varies = len({keywords for _, _, keywords in calls}) > 1 or bool(statements)
    body: list[str] = []
    for statements, args, own in calls:
        body += [*statements, *_if_any("kwargs.update(", own if varies else "{}", ")"), f"yield {args}"]
    lines += ["kwargs = {}"] if varies and keywords != "{}" else _if_any("kwargs = ", keywords)
    return "\n".join((*lines, _function("calls", (), _within(program.context, body))))


def batch_source(members: Sequence[Rounds], keys: Mapping[str, Any]) -> str:
    """Writes a case whose model calls all the members. They must have one setup, context and first calls."""
    first = members[0][0]
    calls = ", ".join(f"\n    member_{n}(*inputs[{n}][0], **inputs[{n}][1])" for n in range(len(members)))
    count = len(first.earlier) + max(map(len, members))
    # A member with fewer sets of values repeats its last.
    loop = [
        f"for n in range({count}):",
        "    yield tuple(made[min(n, len(made) - 1)]() for _, made in members)",
    ]
    model = _function("model", ("*inputs",), [f"return ({calls},\n)"])
    return _with_members(members, keys, model, _function("calls", (), _within(first.context, loop)))


def attempts_source(members: Sequence[Rounds], keys: Mapping[str, Any]) -> str:
    """Writes a case with a call for each member, which returns the error of each of that one's calls."""
    context = members[0][0].context or "contextlib.nullcontext()"
    return _with_members(members, keys, "import contextlib", _ATTEMPTS.format(context=context))


def members_named(text: str) -> set[int]:
    """Returns the members of a batch that a finding's place or a traceback names."""
    return {int(found[1] or found[2]) for found in _MEMBER.finditer(text)}


def _with_members(members: Sequence[Rounds], keys: Mapping[str, Any], *rest: str) -> str:
    lines, listed = [members[0][0].start.setup, "import copy"], []
    for number, rounds in enumerate(members):
        program = rounds[0]
        # Its weights are then those that it has in a case of its own.
        lines += ["torch.manual_seed(0)", _definition(program, f"member_{number}", is_copy=True)]
        names = []
        for count, inputs in enumerate((*program.earlier, *(one.inputs for one in rounds))):
            statements, args, keywords = _call(program, inputs)
            names.append(f"inputs_{number}_{count}")
            lines.append(_function(names[-1], (), [*statements, f"return {args}, {keywords}"]))
        listed.append(f"(member_{number}, [{', '.join(names)}])")
    return preamble("", (), keys) + "\n".join((*lines, f"members = [{', '.join(listed)}]", *rest))


def _definition(program: Program, name: str, is_copy: bool) -> str:
    sample = program.start.sample
    if program.start.is_operator:
        return _operator_function(program, name)
    callee = f"copy.deepcopy({sample.callee})" if is_copy and sample.is_module else sample.callee
    callee += program.conversion + (f".{sample.method}" if sample.method else "")
    return "" if callee == name else f"{name} = {callee}"


def _operator_function(program: Program, name: str) -> str:
    sample, tensors = program.start.sample, program.inputs.tensors
    parameters = dict(zip(tensors, _names(frozenset("y")), strict=False))
    spelled = [parameters.get(place) or _operand(one) for place, one in enumerate(program.inputs.operands)]
    leading = next(iter(tensors.values()), None)
    for around in program.before:
        for place in (place for place, one in tensors.items() if leading and one.shape == leading.shape):
            spelled[place] = around.format(tensor=spelled[place])
    args = [_filled(one, spelled) for one in sample.args]
    args += [f"{key}={_filled(one, spelled)}" for key, one in sample.keywords.items()]
    method = sample.in_place if program.in_place else sample.method
    call = f"({args[0]}).{method}({', '.join(args[1:])})" if method else f"{sample.callee}({', '.join(args)})"
    first = f"y = {call}{'[0]' if sample.returns_several else ''}"
    return _function(
        name,
        parameters.values(),
        [first, *program.after, "return y"] if program.after else [f"return {call}"],
    )


def _call(program: Program, inputs: Inputs) -> tuple[list[str], str, str]:
    """Returns the statements that prepare a call, its tuple of arguments and its dict of keywords."""
    sample, spelled, statements = program.start.sample, list(map(_operand, inputs.operands)), []
    used = _OPERAND.findall(" ".join((*sample.args, *sample.keywords.values())))
    if inputs.sharing or (len(set(used)) < len(used) and not program.start.is_operator):
        for place, name in zip(inputs.tensors, _names(program.start.names), strict=False):
            statements.append(f"{name} = {spelled[place]}")
            spelled[place] = name
        statements += [one.format(*spelled) for one in inputs.sharing]
    if program.start.is_operator:
        return statements, _tuple([spelled[place] for place in inputs.tensors]), "{}"
    keywords = ", ".join(f"{key!r}: {_filled(one, spelled)}" for key, one in sample.keywords.items())
    return statements, _tuple([_filled(one, spelled) for one in sample.args]), f"{{{keywords}}}"


def _operand(operand: Operand) -> str:
    if operand.shape is None:
        return _spelled(operand.filled(1)[0])
    tensor = operand.layout.format(tensor=_dense(operand), shape=operand.shape)
    return f"{tensor}.requires_grad_()" if operand.requires_grad else tensor


def _dense(operand: Operand) -> str:
    shape, size = operand.shape or (), operand.size
    is_implied = operand.dtype == "float32" or (size and operand.dtype == "int64")
    dtype = "" if is_implied else f", dtype=torch.{operand.dtype}"
    elements = operand.filled(size if size <= _ALWAYS_SPELLED else min(size, len(operand.elements) or 1))
    if not size:
        return f"torch.zeros({shape}{dtype})"
    if size > 2 and len(set(map(repr, elements))) == 1:
        return f"torch.full({shape}, {_spelled(elements[0])}{dtype})"
    if len(elements) == size:
        return f"torch.tensor({_spelled(numpy.array(elements, object).reshape(shape).tolist())}{dtype})"
    cycle = f"torch.tensor({_spelled(list(elements))}{dtype}).repeat({math.ceil(size / len(elements))})"
    return f"{cycle}[:{size}].view({shape}).clone()"


def _spelled(value: Number | list[Any]) -> str:
    if isinstance(value, list) and "j" in repr(value):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, complex):
        return f"complex({_spelled(value.real)}, {_spelled(value.imag)})"
    return _NOT_FINITE.sub(r"torch.\1", repr(value))


def _filled(template: str, operands: Sequence[str]) -> str:
    return _OPERAND.sub(lambda found: operands[int(found[1])], template)


def _names(taken: frozenset[str]) -> Iterator[str]:
    every = itertools.chain("xyzwvu", (f"x{number}" for number in itertools.count(2)))
    return (name for name in every if name not in taken)


def _tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _if_any(before: str, keywords: str, after: str = "") -> list[str]:
    return [] if keywords == "{}" else [before + keywords + after]


def _within(context: str, lines: list[str]) -> list[str]:
    return [f"with {context}:", *(f"    {line}" for line in lines)] if context else lines


def _function(name: str, parameters: Iterable[str], body: Sequence[str]) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + textwrap.indent("\n".join(body), "    ")
