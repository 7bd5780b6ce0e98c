"""Merges the outcomes of a cell's ranks, the processes of a distributed case.

Ranks depend on each other, so those at fault must be told from those that they held up or misled.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from torchcase.checks.base.difference import Difference, Omission
from torchcase.checks.base.words import ranks_of
from torchcase.execute.observation import Observation
from torchcase.judge.outcome import CheckedRun, Outcome
from torchcase.worker.protocol.calls import Raised

# How gloo, NCCL, the store and RPC say that the other end is gone or silent.
_LOST_PEER = re.compile(
    r"(?i)connection (closed|reset|refused)|broken pipe|failed to recv|\beof: |remote process exited"
)
_REFUSED_MESSAGE = re.compile(r"op\.preamble\.length <= op\.nbytes.*")
_WAITED_IN_VAIN = re.compile(r"(?i)timed out (waiting|after)|timeout waiting|socket timeout|rpc ran for more")


def checked_together(
    observations: Sequence[Observation],
    references: Sequence[Observation],
    outcome_of: Callable[[int], Outcome],
) -> CheckedRun:
    bystanders = _bystanders(observations)
    each = {rank: outcome_of(rank) for rank in range(len(observations)) if rank not in bystanders}
    receivers = {rank for rank, one in each.items() if _was_handed(one, observations[rank], references[rank])}
    _set_aside_spread(each, receivers)
    whole = Outcome()
    for rank, outcome in each.items():
        outcome.differences = [replace(found, ranks=(rank,)) for found in outcome.differences]
        whole.extend(outcome)
        whole.setup_error = whole.setup_error or outcome.setup_error
    whole.warnings, whole.notes = (list(dict.fromkeys(lines)) for lines in (whole.warnings, whole.notes))
    _account_for_stops(whole, observations, bystanders)
    chosen = representative([observations[rank] for rank in each])
    outputs = (f"[rank {rank}]\n{one.output}" for rank, one in enumerate(observations) if one.output)
    return CheckedRun(replace(chosen, output="\n".join(outputs)), whole)


def representative(observations: Sequence[Observation]) -> Observation:
    """Returns the rank that stands for the cell in all but its findings."""

    def weight(observation: Observation) -> tuple[object, ...]:
        answer, record = observation.answer, observation.answer.script
        # A script may compile on some of its ranks only.
        at_sites = (record.used_site, record.met_site) if record else (bool(answer.sites), False)
        obstacles = (
            answer.setup_error,
            answer.unsupported,
            answer.declared.misfit,
            observation.death,
            answer.stopped,
        )
        return *map(bool, obstacles), *at_sites, -answer.graphs.count if answer.graphs else 0

    return max(observations, key=weight)


def _bystanders(observations: Sequence[Observation]) -> set[int]:
    """Returns the ranks that stopped only because of another."""
    troubled = {rank: one for rank, one in enumerate(observations) if not one.completed or one.answer.stopped}
    stuck = {rank for rank, one in troubled.items() if one.death and one.death.kind in ("timeout", "left")}
    cut_off = {rank for rank, one in troubled.items() if _LOST_PEER.search(_error_text(one))}
    timed_out = {rank for rank, one in troubled.items() if _WAITED_IN_VAIN.search(_error_text(one))}
    if troubled.keys() - stuck - cut_off - timed_out:
        return stuck | cut_off | timed_out
    if cut_off and not timed_out:
        return stuck
    # Nothing failed by itself, so some rank hangs.
    hanging = _lagging(observations, stuck) or {
        rank for rank in stuck if (death := observations[rank].death) and not death.is_waiting
    }
    if hanging:
        return troubled.keys() - hanging
    return stuck if timed_out else set()


def _lagging(observations: Sequence[Observation], suspects: set[int]) -> set[int]:
    """Returns those that are behind in some process group, and not ahead, and so waiting, in another."""
    behind, ahead = set(), set()
    for rank in suspects:
        for group, count in observations[rank].collectives.items():
            others = [other.collectives.get(group, count) for other in observations]
            behind |= {rank} if max(others) > count else set()
            ahead |= {rank} if min(others) < count else set()
    return behind - ahead


def _error_text(observation: Observation) -> str:
    answer = observation.answer
    if answer.setup_error:
        return answer.setup_error.message
    raised = _stop_of(observation)
    return f"{raised.summary} {raised.text}" if raised else ""


def _stop_of(observation: Observation) -> Raised | None:
    answer = observation.answer
    return (answer.raised or answer.calls[-1].raised) if answer.stopped else None


def _account_for_stops(whole: Outcome, observations: Sequence[Observation], bystanders: set[int]) -> None:
    finished = [rank for rank, one in enumerate(observations) if one.completed and not one.answer.stopped]
    details = [f"this held up {ranks_of(sorted(bystanders))}"] if bystanders else []
    if early := sorted(_lagging(observations, set(finished))):
        details.append(f"it waits for {ranks_of(early)}, which finished with fewer collectives")
    elif finished:
        is_waiting = any(one.death and one.death.is_waiting for one in observations)
        doubt = ", perhaps without sending what it waits for" if is_waiting and not bystanders else ""
        details.append(f"{ranks_of(finished)} had finished{doubt}")
    whole.differences = [
        found.with_detail("; ".join(details))
        if found.check == "timeout"
        else _with_gloos_words(found, observations)
        for found in whole.differences
    ]
    if not bystanders:
        return
    reason = f"not compared on {ranks_of(sorted(bystanders))}, which another rank stopped"
    whole.omissions.append(Omission("values", reason, from_call=1))
    stops = [(rank, _stop_of(one)) for rank, one in enumerate(observations) if rank not in bystanders]
    # As when a script's assert about the compiler ends eager on one rank, or the exception is ignored.
    if not whole.differences and (stop := next(((rank, one) for rank, one in stops if one), None)):
        rank, raised = stop
        whole.setup_error = (
            f"rank {rank} ends with {raised.name} while {ranks_of(sorted(bystanders))} still needs it, "
            f"so nothing can be compared: {raised.summary}\n{raised.traceback}\n"
            "Make every rank end at the same point."
        )


def _with_gloos_words(found: Difference, observations: Sequence[Observation]) -> Difference:
    refusal = _REFUSED_MESSAGE.search(observations[found.ranks[0]].output) if found.check == "crash" else None
    advice = "gloo aborts the rank that gets a message of the wrong size, so its sender may be at fault"
    return found.with_detail(f"{advice}: {refusal[0]}") if refusal else found


def _set_aside_spread(each: dict[int, Outcome], receivers: set[int]) -> None:
    """Sets aside wrong numbers that a collective brought from another rank, as DDP's averaging does."""
    firsts = {rank: min(map(_moment, _spreading(one))) for rank, one in each.items() if _spreading(one)}
    suspects = {rank: first for rank, first in firsts.items() if rank not in receivers} or firsts
    sources = [rank for rank, first in suspects.items() if first == min(suspects.values())]
    for rank in firsts.keys() - sources:
        each[rank].set_aside(_spreading(each[rank]), f"on other ranks it may follow from {ranks_of(sources)}")


def _spreading(outcome: Outcome) -> list[Difference]:
    return [found for found in outcome.differences if found.aspect in ("values", "nonfinite")]


def _was_handed(outcome: Outcome, observation: Observation, reference: Observation) -> bool:
    """Says whether, in a script, its first wrong numbers were already in a call's arguments."""
    first = min((found.call for found in _spreading(outcome) if found.call), default=0)
    if not any(found.check == "inputs" and found.call == first for found in _spreading(outcome)):
        return False
    ours, eagers = (run.answer.calls[first - 1 : first] for run in (observation, reference))
    return [call.before for call in ours] != [call.before for call in eagers]


def _moment(found: Difference) -> float:
    is_later = found.of_gradient or found.is_held or found.during == "backward"
    return found.call + 0.5 * is_later if found.call else 1e9
