"""Finds how much of each value is rounding, and which values vary from run to run.

Neither is a change of the program's. The runs that the checks have made usually tell: a value on which
another mode agreed with eager does not vary. Only what is still in doubt costs a further eager run.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from torchcase.judge.runs import Runs, Together
from torchcase.judge.sketching.marks import rms_of_difference
from torchcase.judge.sketching.values import Key, Value, values_of
from torchcase.modes import eager_mode
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.formats.sketch import GRADIENT_FLOOR, MARGIN
from torchcase_reports.triage.grouping import grouped

# What rounding does to a whole tensor, as a part of its size, by the coarsest dtype in the call.
_NOISE = {"float64": 2e-7, "complex128": 2e-7, "float32": 4e-5, "complex64": 4e-5, "float16": 1e-3}
_COARSEST_NOISE = 6e-3
# One ReLU that rounds to the other side of zero moves a float32 gradient much more than its output.
_GRADIENT_NOISE = 4e-4
# Subnormal numbers are flushed to zero on some machines.
_SMALLEST_SCALE = 1e-35
# A result this much smaller than what went in may be all that is left of a cancellation.
_SUSPICIOUSLY_SMALL = 3e-3


def assess(values: Mapping[Key, Value], runs: Runs, base: Variant) -> None:
    """Sets each value's `scale`, `noise` and `varies`. `base` is the eager run that they are from."""
    by_call = grouped((key[0], (key, value)) for key, value in values.items())
    suspects = [key for in_call in by_call.values() for key in _set_defaults(dict(in_call))]
    _find_varying(values, runs, base)

    rounded_otherwise = [
        run
        for variant, run in runs.kept_eager_runs.items()
        if variant != base and replace(variant, perturbation=0) == base
    ]
    perturbed = replace(base, perturbation=1)
    if any(not values[key].varies for key in suspects) and perturbed not in runs.kept_eager_runs:
        rounded_otherwise.append(runs.of(eager_mode(), perturbed))
    for run in rounded_otherwise:
        for key, distance in _distances(values, run):
            values[key].noise = max(values[key].noise, distance)


def _set_defaults(in_call: Mapping[Key, Value]) -> list[Key]:
    """Sets what holds for well-conditioned values, and returns the results that may not be such."""
    floats = {key: value for key, value in in_call.items() if value.is_float}
    noise = max((_NOISE.get(value.dtype, _COARSEST_NOISE) for value in floats.values()), default=0.0)

    def largest(*parts: str) -> float:
        sizes = (one.moments.rms for key, one in floats.items() if key[1] in parts and one.form != "float")
        return max(sizes, default=0.0)

    largest_gradient = largest("gradients")
    # The weights come second, since a buffer may not be initialised yet.
    small = _SUSPICIOUSLY_SMALL * (largest("inputs") or largest("weights"))
    suspects = []
    for value in in_call.values():
        value.scale = value.moments.rms + _SMALLEST_SCALE
    for key, value in floats.items():
        value.noise, size = noise, value.moments.rms
        if key[1] == "gradients":
            value.scale = max(value.scale, GRADIENT_FLOOR * largest_gradient)
            value.noise = max(noise, min(10 * noise, _GRADIENT_NOISE))
            size = largest_gradient
        if key[1] in ("outputs", "gradients") and 0 < size < small:
            suspects.append(key)
    return suspects


def _find_varying(values: Mapping[Key, Value], runs: Runs, base: Variant) -> None:
    def agreeing(run: Together) -> set[Key]:
        return {key for key, distance in _distances(values, run) if distance <= MARGIN * values[key].noise}

    repeat = replace(base, dirty_memory=True)
    if repeat not in runs.kept_eager_runs:
        in_a_mode = runs.latest_in_a_mode.get(base.differentiates, ())
        # Export keeps the weights under other names. If they varied, the results would too.
        if {key for key in values if key[1] != "weights"} <= agreeing(in_a_mode):
            return
        repeat = replace(repeat, keeps_preloaded=True)
    steady = agreeing(runs.of(eager_mode(), repeat))
    for key, value in values.items():
        value.varies = key not in steady


def _distances(values: Mapping[Key, Value], run: Together) -> Iterator[tuple[Key, float]]:
    """Yields how far each value is from the same one in another run, as a part of its scale."""
    parts = tuple({part: None for _, part, _ in values})
    others = values_of(run, parts, with_weights={call for call, part, _ in values if part == "weights"})
    for key, value in values.items():
        if (other := others.get(key)) is None:
            continue
        if (value.form, value.digest) == (other.form, other.digest):
            yield key, 0.0
        elif value.array is None or other.array is None or value.form != other.form:
            yield key, float("inf")
        else:
            yield key, rms_of_difference(value.array, other.array) / value.scale
