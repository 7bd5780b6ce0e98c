"""Observations built by hand, so that checks and judging are tested with no torch and no process."""

import dataclasses
import hashlib

import numpy

from torchcase.case.declaration import Header
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.words import as_finding
from torchcase.execute.observation import Observation, Printed
from torchcase.modes import mode_named
from torchcase.worker.protocol.answer import Answer, DeclaredRecord, ProcessRecord
from torchcase.worker.protocol.calls import Call, Raised
from torchcase.worker.protocol.tracing import Tracing
from torchcase.worker.protocol.values import Node, StoredElements, Tensor

# One tensor file for all observations.
_BYTES = bytearray()


def tensor(values, dtype="float32", **fields):
    array = numpy.array(values, dtype)
    stored = StoredElements(dtype, len(_BYTES), hashlib.sha1(array.tobytes()).hexdigest())
    _BYTES.extend(array.tobytes())
    fields = {"strides": tuple(stride // array.itemsize for stride in array.strides), **fields}
    return Node("torch.Tensor", "tensor", tensor=Tensor(dtype, array.shape, elements=stored, **fields))


def sequence(*items, type="tuple"):
    return Node(type, "sequence", children={f"[{index}]": item for index, item in enumerate(items)})


def raised(name, stage="call", summary="boom"):
    return Raised(name, (name, "Exception"), summary, "", "", stage)


def call(output=None, inputs=None, state=None, **fields):
    return Call(inputs or {}, state or {}, {"output": output} if output else {}, **fields)


def observation(*calls, printed=(), death=None, **answer):
    """A call may be given as its output alone."""
    calls = [each if isinstance(each, Call) else call(each) for each in calls]
    texts = [Printed(text.encode(), len(text), text) for text in printed or [""] * len(calls)]
    parts = {"declared": DeclaredRecord, "tracing": Tracing, "process": ProcessRecord}
    for name, record in parts.items():
        answer[name] = record(
            **{one.name: answer.pop(one.name) for one in dataclasses.fields(record) if one.name in answer}
        )
    return Observation(Answer(calls=calls, **answer), bytes(_BYTES), texts, death=death)


def comparison(eager, other, mode="compile.eager", **header):
    return Comparison(Header(**header), mode_named(mode), eager, other)


def worded(differences, side="compiled"):
    return [f"{found.check}: {as_finding(found, side).message}" for found in differences]
