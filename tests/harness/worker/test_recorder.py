"""The worker's recorder, in this process and with no driver."""

import collections
import dataclasses
import enum
import io
import random
import threading

import msgspec
import numpy
import pytest
import torch

from torchcase.execute.observation import Observation
from torchcase.worker.protocol.answer import Answer
from torchcase.worker.protocol.encoding import encode
from torchcase.worker.protocol.jobs import DeclaredJob
from torchcase.worker.protocol.variant import Variant
from torchcase.worker.record import generators, modules, perturbation
from torchcase.worker.record.arguments import Arguments
from torchcase.worker.record.progress import Progress
from torchcase.worker.record.recorder import Callee, Recorder
from torchcase.worker.record.tensors import TensorStore


def record(callee, *args, **variant):
    """The call as the host receives it, and a reader of its tensors."""
    file = io.BytesIO()
    recorder = Recorder(DeclaredJob(variant=Variant(**variant)), TensorStore(file), Progress(None))
    recorder.record(callee if isinstance(callee, Callee) else Callee(callee), Arguments(args))
    seen = Observation(
        msgspec.json.decode(encode(Answer(calls=recorder.calls)), type=Answer), file.getvalue()
    )
    return seen.answer.calls[0], lambda node: seen.array(node.tensor).tolist()


def test_arguments_and_state_are_read_after_the_call():
    total = torch.zeros(1)
    call, values = record(Callee(lambda v: total.add_(v.mul_(2)), lambda: {"total": total}), torch.ones(1))
    assert values(call.inputs["args[0]"]) == values(call.state["total"]) == [2]
    assert call.output["output"].tensor.extent == call.state["total"].tensor.extent is not None


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: torch.arange(6.0).view(2, 3).t()[1:], [[1, 4], [2, 5]]),
        (lambda: torch.tensor([1.5], dtype=torch.bfloat16), [1.5]),
        (lambda: torch.tensor([1 + 2j]).conj(), [1 - 2j]),
        (lambda: torch.eye(2).to_sparse(), [[1, 0], [0, 1]]),
        (lambda: torch.empty(0, 2), []),
        (lambda: numpy.arange(4).reshape(2, 2).T, [[0, 2], [1, 3]]),
    ],
)
def test_elements_reach_the_host_in_their_logical_order(make, expected):
    call, values = record(make)
    assert values(call.output["output"]) == expected


def test_a_tensor_without_data_says_so():
    tensor = record(lambda: torch.ones(1, device="meta"))[0].output["output"].tensor
    assert (tensor.elements, tensor.unreadable) == (None, "it holds no data")


@dataclasses.dataclass
class Box:
    item: object


class Hostile(dict):
    def items(self):
        raise OSError


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "step", "text"),
    [
        (Box(1.5), ".item", "1.5"),
        (collections.namedtuple("Pair", "a")("x"), ".a", "x"),
        ({(1, "k"): None}, "[(1, 'k')]", "None"),
        ({3}, "{3}", "3"),
        ([enum.Enum("Colour", "RED").RED], "[0]", "Colour.RED"),
        (["\udc80"], "[0]", "\\udc80"),
        (slice(1, 2), ".stop", "2"),
        (cycle(), "[0]", "a cycle, 1 up"),
        ([threading.Lock()], "[0]", "a lock shows no contents"),
        ([Hostile()], "[0]", "reading it raised OSError"),
        (torch.nn.LeakyReLU(0.5), ".negative_slope", "0.5"),
    ],
)
def test_any_python_value_becomes_plain_data(value, step, text):
    assert record(lambda: value)[0].output["output"].children[step].text == text


def test_the_default_loss_leaves_grad_alone():
    leaf = torch.ones(2, requires_grad=True)
    call, _ = record(lambda v: v * 3, leaf)
    assert call.gradients["args[0]"].tensor and leaf.grad is None


def test_a_declared_loss_adds_to_grad_and_each_call_records_its_own_part():
    leaf = torch.ones(2, requires_grad=True)
    leaf.grad = earlier = torch.full((2,), 9.0)
    call, values = record(
        Callee(lambda v, w: v * 3 + w, loss=torch.sum), leaf, torch.ones(2, requires_grad=True) * 2
    )
    assert [values(node) for node in call.gradients.values()] == [[3, 3], [1, 1]]
    assert leaf.grad is earlier and earlier.tolist() == [12, 12]


def test_the_default_loss_sees_a_gradient_that_a_sum_would_cancel_and_draws_nothing():
    call, values = record(lambda v: v.softmax(0), torch.ones(3, requires_grad=True))
    assert any(abs(gradient) > 0.01 for gradient in values(call.gradients["args[0]"]))
    assert call.generator == call.generator_before


def test_a_graph_that_the_program_freed_is_no_exception():
    def train(v):
        loss = v.exp().sum()
        loss.backward()
        return loss

    call, _ = record(train, torch.ones(1, requires_grad=True))
    assert call.graph_spent and not call.raised


@pytest.mark.parametrize(("callee", "stage"), [(Callee(lambda v: {}["k"]), "call"), (Callee(torch.neg, loss=lambda out: {}["k"]), "backward")])  # fmt: skip
def test_an_exception_has_its_stage_and_the_users_frames_only(callee, stage):
    error = record(callee, torch.ones(1, requires_grad=True))[0].raised
    assert (error.name, error.stage, error.summary) == ("KeyError", stage, "'k'")
    assert "LookupError" in error.bases and len(error.traceback.splitlines()) == 1


def test_global_flags_are_read_as_the_call_left_them():
    with torch.enable_grad():
        assert record(lambda: torch.set_grad_enabled(False) and None)[0].switches["grad mode"] == "False"


def test_a_float64_run_widens_arguments_casts_and_new_tensors():
    def cancelling(v):
        return (v.float() + torch.full((1,), 1e10, dtype=torch.float32)) - 1e10

    for float64, expected in ((False, [0]), (True, [1])):
        call, values = record(cancelling, torch.ones(1), float64=float64)
        assert values(call.output["output"]) == expected


def test_another_seed_reaches_a_program_that_seeds_itself():
    def drawn(reseed):
        call, values = record(lambda: torch.manual_seed(5) and torch.rand(1), reseed=reseed)
        return values(call.output["output"])

    assert drawn(0) == drawn(0) != drawn(1) != drawn(2)


def test_saved_generators_draw_the_same_again():
    saved = generators.save("cpu")
    first = torch.rand(1).item(), random.random(), numpy.random.rand()
    generators.restore(saved, "cpu")
    assert (torch.rand(1).item(), random.random(), numpy.random.rand()) == first


def test_a_series_of_generator_states_is_small_and_restores_each():
    def draw():
        return torch.rand(8).tolist(), random.random(), numpy.random.rand()

    saving, restoring = generators.StateSeries("cpu"), generators.StateSeries("cpu")
    steps = [(saving.save_next(), draw()) for _ in range(200)]
    assert sum(len(saved) for saved, _ in steps) < 20 * len(generators.save("cpu"))
    for saved, drawn in steps:
        restoring.restore_next(saved)
        assert draw() == drawn


def test_tied_weights_share_an_identity():
    net = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Linear(1, 1))
    net[1].weight = net[0].weight
    identities = modules.naming(net).identities
    assert identities["0.weight"] == identities["1.weight"] != identities["1.bias"]


def perturbed(function, *args):
    call, values = record(function, *args, perturbation=1)
    return torch.tensor(values(call.output["output"]), dtype=torch.float64)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
def test_a_perturbed_run_moves_rounded_results_by_their_last_places(dtype):
    v = torch.linspace(0.1, 3, 200).to(dtype)
    moved = (perturbed(torch.sin, v) / v.sin().double() - 1) / torch.finfo(dtype).eps
    assert moved.min() < 0 < moved.max() and moved.abs().max() < (2 if dtype.itemsize == 2 else 10)


@pytest.mark.parametrize(
    "exact",
    [
        lambda v: torch.cat([v.relu(), -v]).amax(0),
        lambda v: (torch.arange(8.0) * 0.5 + 1).cumsum(0),
        lambda v: (v * 0.3 == v.clone() * 0.3).float(),
        lambda v: torch.manual_seed(0) and torch.cat([torch.rand_like(v), torch.rand(2)]),
    ],
)
def test_a_perturbed_run_leaves_exact_results_ties_and_draws_alone(exact):
    v = torch.linspace(0.1, 3, 50)
    assert torch.equal(perturbed(exact, v), exact(v).double())


def test_a_large_tensor_is_perturbed_as_if_in_one_piece(monkeypatch):
    v = torch.linspace(0.1, 3, 600).view(1, 20, 30).mT

    def function(v):
        return (v @ v.mT).mul_(0.3).sin()

    whole = perturbed(function, v)
    monkeypatch.setattr(perturbation, "_PIECE", 64)
    monkeypatch.setattr(perturbation, "_CHUNK", 128)
    assert torch.equal(perturbed(function, v), whole) and not torch.equal(whole, function(v).double())


def test_a_perturbed_run_keeps_signed_zeros_and_makes_no_infinity():
    largest = torch.finfo().max
    v = torch.tensor([-0.0, 0.0, torch.inf, 0.3, *(largest * (1 - step * 2**-24) for step in range(2, 12))])
    moved = perturbed(lambda v: v * 1.0000001, v)
    assert moved[:3].tolist() == [0, 0, torch.inf] and moved[0].signbit() and not moved[1].signbit()
    assert moved[3:].isfinite().all()


@pytest.mark.parametrize("index", [0, 12_345, 2**17 + 4])
def test_one_changed_element_of_a_large_tensor_is_recorded(index):
    def write(v):
        v[index] = 1

    call, values = record(write, torch.zeros(2**17 + 5))
    assert (values(call.before["args[0]"])[index], values(call.inputs["args[0]"])[index]) == (0, 1)


def test_a_perturbed_run_writes_to_state_once():
    norm = torch.nn.BatchNorm1d(1)
    perturbed(norm, torch.tensor([[0.9], [1.3], [0.8]]))
    assert norm.running_mean.item() == pytest.approx(0.1)
