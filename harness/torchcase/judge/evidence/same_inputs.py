"""Gives eager and the mode the same inputs, where the program does not, as when it reads a clock."""

from dataclasses import replace

from torchcase.checks.base.comparison import Comparison
from torchcase.checks.compare.tree import tensors_in
from torchcase.execute.observation import Observation
from torchcase.judge.evidence.reruns import Rerun
from torchcase.judge.evidence.start_values import StartValueWriter, start_of, unlike_paths
from torchcase.modes import eager_mode
from torchcase.modes.mode import Mode
from torchcase.worker.protocol.variant import Variant

# An input with few outcomes, such as a coin flip, often comes out the same twice.
_MAX_REPEATS = 8
# None that the search for a mode's own draws uses.
_SEED = 97


def on_the_same_inputs(comparison: Comparison, rerun: Rerun) -> tuple[Comparison, Rerun]:
    """Gives every further run the inputs of eager's first, where those vary from run to run."""
    varying, draws_vary = ({}, False) if comparison.header.ranks else _varying(comparison, rerun)
    if not (varying or draws_vary):
        return comparison, rerun
    starts = StartValueWriter()
    for _, eager, other in comparison.pairs():
        # A program that the script has exported may have taken its weights along, out of reach.
        reachable = start_of(other if other.site and other.site.step else eager)
        starts.add(
            eager.key,
            comparison.eager,
            eager,
            [one for one in varying.get(eager.key, ()) if one in reachable],
        )

    def steady(mode: Mode, variant: Variant) -> Observation:
        seed = variant.reseed or _SEED * draws_vary
        return rerun(mode, replace(variant, starts=starts.values, reseed=seed))

    eager_run = steady(eager_mode(), Variant()) if draws_vary else comparison.eager
    other_run = steady(comparison.mode, Variant())
    if not (eager_run.completed and other_run.completed):
        return comparison, rerun
    return replace(comparison, eager=eager_run, other=other_run), steady


def without_lasting_state(comparison: Comparison, rerun: Rerun) -> tuple[Comparison, Rerun]:
    """Starts each eager call from the first one's state, for a mode that keeps nothing between calls."""
    calls = comparison.eager.answer.calls
    if not comparison.mode.is_stateless or len(calls) < 2 or comparison.header.ranks:
        return comparison, rerun
    initial, starts = start_of(calls[0]), StartValueWriter()
    written = {
        path: None
        for call in calls[:-1]
        for path, tensor in tensors_in(call.state)
        if not isinstance(first := initial.get(path, ""), str) and first.elements != tensor.elements
    }
    for _, eager, other in comparison.pairs():
        starts.add(eager.key, comparison.eager, calls[0], written)
        # Nor does it write to an argument, which a later call may get again.
        starts.add(eager.key, comparison.other, other, unlike_paths(other, eager))

    def forgetful(mode: Mode, variant: Variant) -> Observation:
        return rerun(mode, replace(variant, starts=starts.values) if mode.is_eager else variant)

    eager_run = forgetful(eager_mode(), Variant()) if starts.values.calls else None
    return (
        (replace(comparison, eager=eager_run), forgetful)
        if eager_run and eager_run.completed
        else (comparison, rerun)
    )


def _varying(comparison: Comparison, rerun: Rerun) -> tuple[dict[str, list[str]], bool]:
    """Finds where two eager runs start unlike: the paths in each call, and whether the generator does."""
    pairs = [pair for _, *pair in comparison.pairs() if not any(call.may_start_unlike for call in pair)]
    # As after `torch.manual_seed(time.time())`.
    is_reseeded = bool(pairs) and pairs[0][0].generator_before != pairs[0][1].generator_before
    if not (is_reseeded or any(unlike_paths(*pair) for pair in pairs)):
        return {}, False
    # Nothing that the mode has done can explain the arguments of the first call.
    is_unexplained = any(path.startswith(("args", "kwargs")) for path in unlike_paths(*pairs[0]))
    for attempt in range(_MAX_REPEATS if is_unexplained else 1):
        repeat = rerun(eager_mode(), Variant(afresh=True) if attempt else Variant(dirty_memory=True))
        again = {call.key: call for call in repeat.answer.calls}
        twins = [(eager, again[eager.key]) for eager, _ in pairs if eager.key in again]
        moved = {path for twin in twins for path in unlike_paths(*twin)}
        draws_vary = any(first.generator_before != second.generator_before for first, second in twins)
        if moved or draws_vary:
            # A path that varies in one call may agree in another by chance.
            paths = {eager.key: [path for path in start_of(eager) if path in moved] for eager, _ in pairs}
            return paths, draws_vary and comparison.eager.drew_random_numbers
    return {}, False
