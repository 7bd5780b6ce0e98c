"""Each check on observations built by hand."""

import pytest

from observations import call, comparison, observation, raised, sequence, tensor, worded
from torchcase.author.bless.bounds import bounded
from torchcase.case.declaration import Expect, Ignore, Known, Tolerance
from torchcase.checks.base.words import as_finding
from torchcase.execute.observation import Death
from torchcase.judge.outcome import apply_checks, left_out_by_mode
from torchcase.worker.protocol.tracing import Constant, Graphs, ModuleNames
from torchcase.worker.protocol.values import Node
from torchcase_reports.formats.results import Elements

ONE, TWO = tensor([1, 1]), tensor([1, 2])
SQUARE = [[1, 2], [3, 4]]


def found(eager, other, scope="against eager", **keywords):
    return worded(apply_checks(scope, comparison(eager, other, **keywords)).differences)


@pytest.mark.parametrize(
    ("eager", "other", "finding"),
    [
        (ONE, TWO, "values: output, call 1: eager 1.0, compiled 2.0 (1 of 2 elements differ; worst at [1])"),
        (tensor(0.0), tensor(-0.0), "values: output, call 1: eager 0.0, compiled -0.0"),
        (tensor(1), tensor(float("nan")), "values: output, call 1: eager 1.0, compiled nan"),
        (ONE, tensor([5, 5], "float64"), "dtype: output, call 1: eager float32, compiled float64"),
        (ONE, tensor([[1, 1]]), "shape: output, call 1: eager shape [2], compiled shape [1, 2]"),
        (tensor(SQUARE), tensor(SQUARE, strides=(1, 2)), "strides: output, call 1: eager strides (2, 1), compiled strides (1, 2)"),
        (ONE, tensor([1, 1], device="cuda:0"), "device: output, call 1: eager on cpu, compiled on cuda:0"),
        (ONE, tensor([1, 1], requires_grad=True), "autograd: output, call 1: eager does not require grad, compiled is a leaf that requires grad"),
        (sequence(ONE), sequence(ONE, type="list"), "type: output, call 1: eager tuple, compiled list"),
        (sequence(ONE), sequence(ONE, ONE), "values: output, call 1: eager has length 1, compiled has length 2"),
        (call(ONE, {"args[0]": tensor(1)}), call(ONE, {"args[0]": tensor(3)}), "inputs: args[0], call 1: eager 1.0, compiled 3.0"),
        (call(ONE, state={"model.n": tensor(1)}), call(ONE), "state: model.n, call 1: eager torch.Tensor, compiled has none"),
        (call(ONE, gradients={"args[0]": tensor(1)}), call(ONE, gradients={"args[0]": tensor(3)}), "gradients: gradient of args[0], call 1: eager 1.0, compiled 3.0"),
        (call(ONE), call(ONE, graph_spent=True), "gradients: call 1: eager can run backward, compiled finds its graph already freed"),
        (call(ONE), call(raised=raised("KeyError")), "raises: call 1: eager returned, compiled raised KeyError: boom"),
        (call(ONE, switches={"grad mode": "True"}), call(ONE, switches={"grad mode": "False"}), "globals: grad mode, call 1: eager leaves it True, compiled leaves it False"),
        (
            call(tensor(1, extent=(0, 4)), {"args[0]": tensor(1, extent=(4, 8))}),
            call(tensor(1, extent=(0, 4)), {"args[0]": tensor(1, extent=(3, 7))}),
            "aliasing: output, call 1: compiled shares memory with args[0], eager does not",
        ),
    ],
)  # fmt: skip
def test_one_difference_is_one_finding_and_agreement_is_none(eager, other, finding):
    assert found(observation(eager), observation(other)) == [finding]
    assert found(observation(other), observation(other)) == []


@pytest.mark.parametrize(
    ("eager", "other"),
    [
        (tensor(1), tensor(1 + 1e-6)),
        (tensor(float("nan")), tensor(-float("nan"))),
        (tensor([[1, 2]]), tensor([[1, 2]], strides=(7, 1))),
        (call(ONE, gradients={"w": tensor(0.0)}), call(ONE, gradients={"w": tensor(-0.0)})),
    ],
)
def test_what_no_caller_could_rely_on_is_no_difference(eager, other):
    assert found(observation(eager), observation(other)) == []


@pytest.mark.parametrize(
    ("eager", "other", "differs"),
    [("loss 0.12345", "loss 0.12346", False), ("at 0x7f0011223344", "at 0x7f5566778899", False), ("loss 0.1", "loss 0.2", True)],
)  # fmt: skip
def test_printed_text(eager, other, differs):
    findings = found(observation(ONE, printed=[eager]), observation(ONE, printed=[other]))
    assert findings == (
        [f"stdout: call 1: eager printed {eager!r}, compiled printed {other!r}"] if differs else []
    )


def test_nothing_is_compared_after_a_call_that_ended_differently():
    eager, other = observation(ONE, ONE), observation(call(raised=raised("KeyError")), TWO)
    assert [text.partition(":")[0] for text in found(eager, other)] == ["raises"]


def test_a_findings_facts_are_fields():
    sides = comparison(observation(ONE, sequence(ONE)), observation(ONE, sequence(TWO)))
    (difference,) = apply_checks("against eager", sides).differences
    finding = as_finding(difference, "compiled")
    assert (finding.check, finding.aspect, finding.place, finding.call) == (
        "values",
        "values",
        "output[0]",
        2,
    )
    assert (finding.expected, finding.actual, finding.elements) == ("1.0", "2.0", Elements(1, 2, (1,)))
    assert finding.symptom == "output[0], call 2:"


def test_an_ignored_dtype_does_not_hide_wrong_numbers():
    ignore = (Ignore(check="dtype", reason="r"),)
    assert found(observation(tensor(1)), observation(tensor(1, "float64")), ignore=ignore) == []
    assert found(observation(tensor(1)), observation(tensor(2, "float64")), ignore=ignore) != []


def test_a_declared_tolerance_replaces_the_default():
    sides = observation(tensor(1)), observation(tensor(1 + 1e-6))
    assert found(*sides, tolerance=Tolerance(rtol=0, atol=0)) != []


def test_what_shows_no_contents_is_neither_a_difference_nor_agreement():
    lock = observation(Node("lock", "opaque", "a lock shows no contents"))
    weighed = apply_checks("against eager", comparison(lock, lock))
    assert [omission.text for omission in weighed.omissions] == ["output: a lock shows no contents"]


def test_a_mode_names_what_it_leaves_out_of_this_program():
    sides = comparison(observation(ONE, printed=["hi"]), observation(ONE), "export.strict")
    assert apply_checks("against eager", sides).differences == []
    assert [omission.check for omission in left_out_by_mode(sides)] == ["stdout"]


TIED = ModuleNames(("a", "b"), {"a": 1, "b": 1})


@pytest.mark.parametrize(
    ("other", "header", "finding"),
    [
        (observation(call(ONE, state={"model.w": ONE}, learnable={"model.w": True})), {}, "frozen: model.w, call 1: requires_grad changed from True to False"),
        (observation(ONE, source_naming=TIED, final_naming=ModuleNames(("a",), {})), {}, "names: the state_dict lost b"),
        (observation(ONE, constants=(Constant(("table",), ("lifted_0",)),)), {}, "names: the program lost the constant's name table; it has lifted_0"),
        (observation(ONE, final_naming=ModuleNames(("a", "b"), {"a": 1, "b": 2})), {}, "ties: a, b are one tensor in eager and separate tensors when compiled"),
        (observation(ONE, source_before={"model.t": ONE}, source_after={"model.t": TWO}), {}, "source: model.t: export changed it in place in the user's own module"),
        (observation(ONE, graphs=Graphs(2, recompiles=("a guard",))), {"max_graphs": 1}, "graphs: max_graphs is 1, but the calls made 2 graphs; first cause: a guard"),
        (observation(tensor(3)), {"expect": Expect(output=2.0)}, "expect: output, call 1: expected 2.0, got 3.0"),
    ],
)  # fmt: skip
def test_what_must_hold_in_every_mode(other, header, finding):
    assert found(observation(ONE, final_naming=TIED), other, "every mode", **header) == [finding]


@pytest.mark.parametrize(
    ("death", "finding"),
    [
        (Death("signal", "SIGSEGV", "call", 2), "crash: call 2: the process died from SIGSEGV"),
        (Death("timeout", "5", "export"), "timeout: export: the process was still running after 5 s"),
        (
            Death("memory", "64", "backward", 1),
            "memory: backward, call 1: the process outgrew its limit of 64 MiB",
        ),
    ],
)
def test_a_process_that_gave_no_answer(death, finding):
    assert found(observation(ONE), observation(death=death), "death") == [finding]


def integer(value):
    return observation(Node("int", "scalar", str(value)))


@pytest.mark.parametrize(
    ("scope", "header", "eager", "bad", "worse"),
    [
        ("against eager", {}, integer(10), integer(11), integer(11000)),
        ("against eager", {}, integer(10**8), integer(110_000_001), integer(1_100_000_010)),
        (
            "every mode",
            {"max_graphs": 1},
            observation(ONE),
            observation(ONE, graphs=Graphs(2)),
            observation(ONE, graphs=Graphs(3)),
        ),
    ],
)
def test_a_blessed_count_does_not_cover_a_worse_one(scope, header, eager, bad, worse):
    first, later = (
        as_finding(apply_checks(scope, comparison(eager, other, **header)).differences[0], "compiled")
        for other in (bad, worse)
    )
    entry = bounded(Known(check=first.check, match=first.symptom), first)
    assert entry.matches(first) and entry.describes(later) and not entry.matches(later)
