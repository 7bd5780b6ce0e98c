"""Pairs a script's calls with eager's by site and number, so that the checks can take them in order."""

from collections.abc import Sequence
from dataclasses import replace

from torchcase.checks.compare.tree import tensors_in
from torchcase.execute.observation import Observation
from torchcase.worker.protocol import Call


def shared_keys(eager: Observation, other: Observation) -> list[str]:
    """In the order in which they were made."""
    in_eager = {call.key: call for call in eager.answer.calls}
    return [
        call.key
        for call in other.answer.calls
        if call.key in in_eager and (not call.follows_unrecorded or start_alike(in_eager[call.key], call))
    ]


def start_alike(eager: Call, other: Call) -> bool:
    tensors = [
        {path: one.elements and one.elements.digest for path, one in tensors_in(call.before)}
        for call in (eager, other)
    ]
    return all(tensors[1].get(path, digest) == digest for path, digest in tensors[0].items())


def with_only(run: Observation, keys: Sequence[str]) -> Observation:
    """These calls, up to the first that the run did not make. The exception of any other is kept apart."""
    record, calls = run.answer.script, run.answer.calls
    if record is None:
        return run
    positions = {call.key: position for position, call in enumerate(calls)}
    count = next((count for count, key in enumerate(keys) if key not in positions), len(keys))
    kept = [positions[key] for key in keys[:count]]
    others = [calls[position].raised for position in sorted(set(positions.values()) - set(kept))]
    record = replace(record, refusals=[*record.refusals, *filter(None, others)])
    printed = None if run.printed is None else [run.printed[n] for n in kept if n < len(run.printed)]
    return replace(
        run, answer=replace(run.answer, calls=[calls[n] for n in kept], script=record), printed=printed
    )
