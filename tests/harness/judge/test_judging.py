"""Weighing, causes and stages, on observations built by hand."""

from dataclasses import replace

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from observations import call, comparison, observation, raised, sequence, tensor, worded
from torchcase.author.bless.bounds import bounded
from torchcase.case.declaration import Known, Tolerance
from torchcase.checks.base.words import as_finding
from torchcase.execute.observation import Death
from torchcase.judge.evidence.compare import compare_with_evidence
from torchcase.judge.outcome import CheckedRun, apply_checks
from torchcase.judge.verdict.causes import causes
from torchcase.judge.verdict.stages import with_stages
from torchcase.modes import listed_modes, mode_named, stages_up_to
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.formats.fingerprint import is_same, is_worse, limits_of

RIGHT, WRONG = tensor(1), tensor(2)


def outcome(eager, other, mode="compile.eager", header=None, **further):
    """`further` holds the runs with `float64`, `nudge`, `dirty_memory`, `reseed` or `config`. Any other repeats itself."""
    asked = []

    def rerun(in_mode, variation):
        (kind,) = [
            name
            for name, value in vars(replace(variation, only=None)).items()
            if value != getattr(Variant(), name)
        ]
        asked.append(kind)
        run = further.get(kind, eager if in_mode.is_eager else other)
        return run() if callable(run) else run

    return compare_with_evidence(comparison(eager, other, mode, **header or {}), rerun), asked


def left_out(result):
    return [(found.place, found.aspect) for found in result.uncompared]


def test_agreement_costs_no_further_run():
    result, asked = outcome(observation(RIGHT), observation(RIGHT))
    assert (result.differences, asked) == ([], [])


def nudged(values, dtype="float32"):
    return observation(tensor(values, dtype), has_rounded=True)


def test_a_difference_below_the_floor_costs_no_further_run():
    result, asked = outcome(observation(tensor(100)), observation(tensor(100.005)))
    assert (result.differences, asked) == ([], [])
    assert result.notes == [
        "output: differs from eager by rounding only: by up to 0.005, whose largest value is 100 (1 of 1 elements)"
    ]


@pytest.mark.parametrize("size", [1e-20, 1, 1e20])
@pytest.mark.parametrize(("moved", "is_excused"), [(1.006, True), (0.994, True), (1.004, False)])
def test_an_element_gets_twice_its_own_movement(size, moved, is_excused):
    sides = observation(tensor([size, size])), observation(tensor([size, 1.01 * size]))
    result, _ = outcome(*sides, perturbation=nudged([1.1 * size, moved * size]))
    assert bool(result.differences) != is_excused


@pytest.mark.parametrize(("exact", "is_excused"), [(2.0, True), (1.5, False), (-50.0, False)])
def test_the_float64_run_excuses_only_what_agrees_with_it(exact, is_excused):
    result, _ = outcome(observation(RIGHT), observation(WRONG), float64=observation(tensor(exact, "float64")))
    assert bool(result.differences) != is_excused


def test_a_value_that_is_mostly_noise_is_not_called_compared():
    result, _ = outcome(observation(RIGHT), observation(WRONG), perturbation=nudged(0))
    assert not result.differences and result.omissions[0].hides == ("output",)
    assert left_out(result) == [("output", "rounding alone can change it by much of its own size")]


def test_a_mode_that_is_right_where_eager_overflows_is_unchecked():
    result, _ = outcome(
        observation(tensor(0, "float16")),
        observation(tensor(3.506, "float16")),
        float64=observation(tensor(3.5066, "float64")),
    )
    assert not result.differences and result.uncompared


def test_large_integers_are_compared_exactly():
    sides = (observation(tensor(2**62 + offset, "int64")) for offset in (0, 1))
    assert outcome(*sides, perturbation=nudged(2**62, "int64"))[0].differences


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.integers(0, 10**6), st.integers(1, 3000), st.integers(-12, 12))
def test_noise_is_excused_and_one_percent_in_one_element_is_not(seed, size, exponent):
    generator = numpy.random.default_rng(seed)
    exact = generator.uniform(0.1, 10, size) * 10.0**exponent

    def noisy(level):
        return exact * (1 + generator.normal(0, level, size))

    eager, other = observation(tensor(noisy(1e-4))), noisy(1e-4)
    assert not outcome(eager, observation(tensor(other)), perturbation=lambda: nudged(noisy(5e-4)))[
        0
    ].differences
    other[seed % size] *= 1.01
    (found,) = outcome(eager, observation(tensor(other)), perturbation=lambda: nudged(noisy(5e-4)))[
        0
    ].differences
    assert found.elements.worst == (seed % size,)


def test_a_fault_in_the_last_piece_of_a_large_tensor_is_found():
    values = numpy.ones((3, 2**18 - 1))
    eager = observation(tensor(values))
    values[2, -1] = 2
    (found,) = outcome(eager, observation(tensor(values)))[0].differences
    assert (found.elements.differing, found.elements.worst) == (1, (2, 2**18 - 2))


def test_an_unseeded_mask_is_set_aside_though_some_elements_never_had_their_turn():
    generator = numpy.random.default_rng(0)

    def draw():
        return observation(tensor(generator.random(2000) < 0.1, "bool"))

    result, _ = outcome(draw(), draw(), dirty_memory=draw, afresh=draw)
    assert not result.differences and "does not agree with itself" in left_out(result)[0][1]


@pytest.mark.parametrize("seed", range(8))
def test_an_output_that_is_all_noise_is_always_unchecked(seed):
    generator = numpy.random.default_rng(seed)

    def draw():
        return observation(tensor(generator.normal(size=2000)))

    result, _ = outcome(draw(), draw(), dirty_memory=draw, afresh=draw)
    assert not result.differences and [place for place, _ in left_out(result)] == ["output"]


def test_a_nan_is_never_rounding():
    sides = observation(RIGHT), observation(tensor(float("nan")))
    assert outcome(*sides, float64=observation(tensor(float("nan"), "float64")))[0].differences


def test_further_runs_that_fail_excuse_nothing():
    dead = observation(death=Death("signal"))
    result, _ = outcome(observation(RIGHT), observation(WRONG), float64=dead, perturbation=dead)
    assert "so this may be rounding" in result.differences[0].detail


def test_a_declared_tolerance_is_final():
    result, asked = outcome(observation(RIGHT), observation(WRONG), header={"tolerance": Tolerance(rtol=0.1)})
    assert result.differences and "float64" not in asked


def test_only_the_place_where_eager_disagrees_with_itself_is_set_aside():
    eager, other = observation(sequence(RIGHT, RIGHT)), observation(sequence(WRONG, WRONG))
    result, _ = outcome(eager, other, dirty_memory=observation(sequence(tensor(7), RIGHT)))
    assert [found.place for found in result.differences] == ["output[1]"]
    assert left_out(result) == [("output[0]", "eager does not agree with itself from one run to the next")]


def test_eagers_jitter_is_no_excuse_for_a_gross_error():
    result, _ = outcome(observation(RIGHT), observation(WRONG), dirty_memory=observation(tensor(1.0001)))
    assert result.differences


def test_a_partly_written_buffer_is_compared_where_it_is_written():
    eager, other = observation(tensor([1, 0])), observation(tensor([2, float("nan")]))
    (found,) = outcome(eager, other, dirty_memory=observation(tensor([1, 3.39e38])))[0].differences
    assert (found.aspect, found.elements.worst, found.elements.partial) == ("values", (0,), True)


@pytest.mark.parametrize("garbage", [0, 1e-40, 5e3, 1e30, float("nan")])
@pytest.mark.parametrize(("written", "findings"), [(3, 1), (2.0001, 0)])
def test_garbage_changes_nothing_for_the_written_part(garbage, written, findings):
    eager, other = observation(tensor([2, *[garbage] * 50])), observation(tensor([written, *[7] * 50]))
    exact, dirty = tensor([2, *[0.001] * 50], "float64"), tensor([2, *[3.39e38] * 50])
    result, _ = outcome(eager, other, float64=observation(exact), dirty_memory=observation(dirty))
    assert [found.elements.worst for found in result.differences] == [(0,)] * findings


def drawing(value, generator="eager's"):
    return observation(call(tensor(value), generator=generator))


@pytest.mark.parametrize(("aligned", "findings"), [(1, []), (5, ["values: output, call 1: eager 1.0, compiled 5.0"])])  # fmt: skip
def test_inductors_own_draws_are_compared_in_a_run_that_draws_as_eager_does(aligned, findings):
    sides = drawing(1), drawing(2, "its own")
    result, _ = outcome(*sides, "compile.inductor", reseed=drawing(3), config=drawing(aligned))
    assert worded(result.differences) == findings
    assert all(("inductor.fallback_random", True) in found.config for found in result.differences)


def test_draws_that_cannot_be_lined_up_are_unchecked():
    result, asked = outcome(drawing(1), drawing(2, "its own"), "export.strict.onnx", reseed=drawing(3))
    assert not result.differences and "config" not in asked
    assert left_out(result) == [("output", "ONNX Runtime's draws cannot be lined up with eager's")]


def test_a_mode_that_draws_as_eager_does_has_no_such_excuse():
    assert outcome(drawing(1), drawing(2), "compile.aot_eager", reseed=drawing(3))[0].differences


def differences(eager, other):
    return apply_checks("against eager", comparison(eager, other)).differences


def test_a_fault_in_many_calls_and_places_is_counted():
    eager, other = (observation(*[sequence(*[value] * 7)] * 3) for value in (RIGHT, WRONG))
    *_, last = kept = causes(differences(eager, other))
    assert (len(kept), last.more_places, last.more_calls) == (5, 2, 2)
    assert worded([last]) == ["values: output[4] and 2 more, call 1 and 2 more: eager 1.0, compiled 2.0"]


@pytest.mark.parametrize(("wrong_call", "checks"), [(1, ["values"]), (2, ["values", "gradients"])])
def test_a_wrong_gradient_follows_only_from_an_output_that_was_already_wrong(wrong_call, checks):
    right, wrong = (tensor(value, requires_grad=True) for value in (1, 2))
    eager = observation(call(right, gradients={"w": RIGHT}), right)
    first, second = (wrong, right) if wrong_call == 1 else (right, wrong)
    other = observation(call(first, gradients={"w": WRONG}), second)
    assert [found.check for found in causes(outcome(eager, other)[0].differences)] == checks


def test_one_tensor_in_two_places_is_one_fault():
    both = tensor(2, identity=7)
    eager, other = observation(call(RIGHT, {"args[0]": RIGHT})), observation(call(both, {"args[0]": both}))
    assert [found.place for found in causes(differences(eager, other))] == ["output"]


ONES, FIVES = [1, 1], [5, 5]
BENEATH = {
    "dtype": [observation(tensor(*side)) for side in ([ONES], [ONES, "float64"], [FIVES, "float64"])],
    "shape": [observation(tensor(values)) for values in (ONES, [ONES], [FIVES])],
    "length": [observation(sequence(*items)) for items in ([RIGHT], [RIGHT, RIGHT], [WRONG, RIGHT])],
    "text": [observation(RIGHT, printed=[text]) for text in ("a\nb", "extra\na\nb", "extra\na\nc")],
    "call": [observation(*calls) for calls in ([RIGHT] * 3, [WRONG, WRONG, RIGHT], [WRONG, RIGHT, WRONG])],
    "place": [observation(sequence(*items)) for items in ([RIGHT] * 7, [*[WRONG] * 6, RIGHT], [*[WRONG] * 5, RIGHT, WRONG])],
    "scale": [observation(*map(tensor, values)) for values in ([2e4, 2], [2.02e4, 2.02], [2.02e4, -100])],
}  # fmt: skip


@pytest.mark.parametrize("name", BENEATH)
def test_a_new_fault_beneath_an_unchanged_message_is_neither_known_nor_the_same(name):
    eager, *others = BENEATH[name]
    old, new = (as_finding(causes(differences(eager, other))[-1], "compiled") for other in others)
    entry = bounded(Known(check=old.check, match=old.symptom), old)
    assert old.message == new.message and entry.matches(old) and not entry.matches(new)
    excused = [
        is_same(one.fingerprint, old.fingerprint, "numbers")
        and not is_worse(one.fingerprint, limits_of(old.fingerprint))
        for one in (old, new)
    ]
    assert excused == [True, False]


def staged(mode, runs):
    """`runs` holds what each mode observes, where that is not what eager does."""
    eager, asked = observation(RIGHT), []

    def check(stage):
        asked.append(stage.name)
        seen = runs.get(stage.name, eager)
        return CheckedRun(seen, apply_checks("against eager", comparison(eager, seen)))

    (found,) = with_stages(differences(eager, runs[mode]), mode_named(mode), check)
    return found, asked


@pytest.mark.parametrize(
    ("mode", "first_wrong", "stage", "ruled_out"),
    [
        ("compile.inductor", "compile.eager", "dynamo", ()),
        ("compile.inductor", "compile.aot_eager", "aot_autograd", ("dynamo",)),
        ("compile.inductor", "compile.inductor", "inductor", ("dynamo", "aot_autograd", "decompositions")),
        (
            "compile.inductor.cached",
            "compile.inductor",
            "inductor",
            ("dynamo", "aot_autograd", "decompositions"),
        ),
        ("compile.mine", "compile.mine", "mine", ("dynamo",)),
        ("export.strict.onnx", "export.strict", "export", ()),
        ("export.nonstrict.decomposed", "export.nonstrict.decomposed", "decompositions", ("export",)),
    ],
)
def test_the_first_stage_that_shows_it_is_blamed(mode, first_wrong, stage, ruled_out):
    found, asked = staged(mode, dict.fromkeys((mode, first_wrong), observation(WRONG)))
    assert (found.stage, found.ruled_out) == (stage, ruled_out)
    assert mode not in asked and (first_wrong == mode or asked[-1] == first_wrong)


def test_a_stage_that_fails_in_another_way_is_neither_blamed_nor_ruled_out():
    failing = {"compile.eager": "KeyError", "compile.aot_eager": "IndexError"}
    runs = {mode: observation(call(raised=raised(name))) for mode, name in failing.items()}
    found, _ = staged("compile.aot_eager", runs)
    assert (found.stage, found.ruled_out) == ("aot_autograd", ())
    assert "not ruled out: dynamo" in found.detail


def test_an_exception_in_a_step_of_export_needs_no_further_run():
    found, asked = staged(
        "export.strict.saveload", {"export.strict.saveload": observation(raised=raised("E", "save"))}
    )
    assert (found.stage, asked) == ("save", [])


def test_each_rung_of_every_ladder_has_a_stage_of_its_own():
    for mode in listed_modes().values():
        stages = [stage.stage for stage in stages_up_to(mode)]
        assert len(set(stages)) == len(stages)
