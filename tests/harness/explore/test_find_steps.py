"""The steps of `find`, each on its own: the plan, the variants' source, screening, confirming and merging."""

import itertools
import math
import threading
import time
from concurrent.futures import Future
from dataclasses import replace

import pytest
import torch

from torchcase.execute.machine import Machine
from torchcase.experiment.processes import Workspace
from torchcase.experiment.scratch import Scratch
from torchcase.explore.find.broad_causes import is_broadly_alike
from torchcase.explore.find.cause import Cause, Harm, Symptom, gist, symptom_in, telling
from torchcase.explore.find.confirm import confirm, draft_of, examined
from torchcase.explore.find.existing import ExistingCase, holder_of
from torchcase.explore.find.findings import Findings
from torchcase.explore.find.hunt import Hunt
from torchcase.explore.find.leads import BatchResult, Lead, screen_batch
from torchcase.explore.find.plan import Batch, batches
from torchcase.explore.find.program import ProgramVariant, Start
from torchcase.explore.find.reduce import with_small_tensors
from torchcase.explore.find.screen import Screen
from torchcase.explore.find.source import case_code
from torchcase.explore.find.variations import changes_for
from torchcase.explore.find.variations.values import NOT_FINITE, OWN, rounds_of
from torchcase.interpreters.choice import single_interpreter
from torchcase.modes import mode_named
from torchcase.worker.protocol.samples import OPERAND, Sample, SampleOperand
from torchcase.worker.run.exploring.operator_log import OperatorLogger
from torchcase_reports.formats.results import Fingerprint

# Each operator has a fault of its own.
FAULTY = """import os, torch
from torch._dynamo import register_backend

FAULTS = {
    torch.maximum: lambda x, y: torch.where(x > y, x, y),
    torch.atan2: lambda x, y: os.abort(),
    torch.lt: torch.gt,
    torch.subtract: lambda x, y: x - y + x * 0,
    torch.hypot: lambda x, y: 1 / 0,
    torch.fmod: lambda x, y: torch.fmod(x, y.where(y != 0, 1)),
    torch.lerp: lambda x, y, z: x.new_ones(x.shape, dtype=torch.int8),
}

@register_backend
def faulty(graph, examples):
    for node in graph.graph.nodes:
        node.target = FAULTS.get(node.target, node.target)
    return torch.fx.Interpreter(graph).run
"""
MODE = mode_named("compile.faulty")


def start_of(name, dtype="float32", shape=(3, 4)):
    operands = [SampleOperand(dtype, shape, tuple(str(n + first) for n in range(12))) for first in (1, 3)]
    sample = Sample([OPERAND.format(0), OPERAND.format(1)], {}, operands, f"torch.{name}", name=name)
    return Start(name, name, sample, (MODE.name,), FAULTY)


def variant_of(start, *labels):
    offered = changes_for(start)
    return ProgramVariant(
        start, tuple(next(one for one in offered if one.label == each) for each in labels), 0
    )


def arguments_of(program):
    namespace = {}
    exec(case_code([replace(program, start=replace(program.start, setup="import torch"))]), namespace)
    return namespace["args"]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    scratch = Scratch.inside(tmp_path_factory.mktemp("find"))
    with Machine(scratch.work) as machine:
        yield Workspace(machine, single_interpreter(None), scratch)


def planned(seed, count=8):
    return list(itertools.islice(batches(iter([[start_of("add"), start_of("mul")]]), seed, ()), count))


def test_the_seed_alone_chooses_the_variants():
    assert planned(1) == planned(1) != planned(2)


def test_the_plan_reaches_every_kind_of_change():
    kinds = {change.kind for batch in planned(0, 19) for one in batch.variants for change in one.changes}
    assert kinds >= {one.kind for one in changes_for(start_of("add"))}
    assert kinds >= {"gradients", "autocast", "inference mode", "a later call", "dynamic"}


def test_a_layout_changes_the_strides_and_keeps_the_values():
    start = start_of("add", shape=(2, 3, 2, 2))
    plain = arguments_of(start.program())
    for change in (one for one in changes_for(start) if one.kind == "layout"):
        changed = arguments_of(change.apply(start.program()))
        assert not all(one.is_contiguous() for one in changed), change.label
        assert "expanded" in change.label or all(map(torch.equal, plain, changed)), change.label


def test_shared_arguments_lie_in_one_storage():
    start = start_of("add", shape=(3, 3))
    sharing = [one for one in changes_for(start) if one.kind == "sharing"]
    pairs = [arguments_of(change.apply(start.program())) for change in sharing]
    assert len(pairs) == 6
    assert all(x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr() for x, y in pairs)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int8", "uint8", "int64", "bool"])
def test_every_kind_of_values_fits_its_dtype(dtype):
    rounds = rounds_of(variant_of(start_of("add"), "size 67", dtype).program(), 0)
    tensors = {name: torch.cat(arguments_of(one)) for name, one in rounds.items()}
    assert len(tensors) > 2 and {str(one.dtype) for one in tensors.values()} == {f"torch.{dtype}"}
    assert all(
        one.isfinite().all() for name, one in tensors.items() if "limits" in name or "overflow" in name
    )


def test_some_variant_masks_everything():
    program = variant_of(start_of("add"), "bool").program()
    masks = [arguments_of(rounds_of(program, seed)["False in a mask"])[0] for seed in range(5)]
    assert not all(mask.any() for mask in masks)


def test_a_special_value_is_in_the_vector_code_and_in_the_tail():
    for seed in range(10):
        program = rounds_of(variant_of(start_of("add"), "size 67").program(), seed)["NaN"]
        assert any(math.isnan(one[0, 0]) and math.isnan(one[-1, -1]) for one in arguments_of(program))


def test_a_crash_or_an_error_costs_one_member_of_a_batch(workspace):
    names = ("add", "atan2", "maximum", "hypot", "lt")
    members = [list(rounds_of(start_of(name).program(), 1).values())[-3:] for name in names]
    screened = Screen(workspace, MODE, 8).run(members)
    assert screened.judged == {0: 3, 1: 1, 2: 3, 3: 1, 4: 3}
    worst = {
        names[one.member]: one.symptom.harm
        for one in sorted(screened.sightings, key=lambda one: -one.symptom.harm)
    }
    assert worst == {"atan2": Harm.CRASH, "maximum": Harm.VALUES, "hypot": Harm.ERROR, "lt": Harm.VALUES}


def test_a_users_program_must_keep_its_infinities(workspace):
    start = start_of("subtract")
    program = replace(start, sample=replace(start.sample, name="")).program()
    infinite = program.with_operands({0: replace(program.inputs.operands[0], elements=(math.inf, 1.0))})
    assert [one.symptom.harm for one in Screen(workspace, MODE, 1).run([[infinite]]).sightings] == [
        Harm.VALUES
    ]


def test_a_variant_with_no_graph_does_not_count_as_compared(workspace):
    start = start_of("add")
    uncompiled = replace(start, sample=replace(start.sample, callee="torch.compiler.disable(torch.add)"))
    assert Screen(workspace, MODE, 1).run([[uncompiled.program()], [start.program()]]).judged == {1: 1}


def lead_in(workspace, variant, harm):
    leads = screen_batch(workspace, Batch(MODE.name, (variant, variant_of(start_of("add"))))).leads
    return next(one for one in leads if one.symptom.harm is harm)


@pytest.fixture(scope="module")
def found(workspace):
    variant = variant_of(start_of("maximum"), "size 17", "transposed strides")
    return confirm(workspace, lead_in(workspace, variant, Harm.VALUES))


def test_a_finding_keeps_only_what_it_needs(workspace, found):
    assert found.lead.variant.changes == () and found.lead.values in NOT_FINITE
    assert [one.size for one in with_small_tensors(workspace, found).lead.program.inputs.operands] == [1, 1]


def test_an_existing_case_holds_a_finding_only_if_it_fails_alike(workspace, found):
    def case(name, value):
        body = f"model = lambda x: torch.maximum(x, x.new_ones(2))\nargs = (torch.tensor([{value}, 2]),)"
        return ExistingCase(name, "", FAULTY + body, frozenset())

    unshrunk = replace(found, cause=replace(found.cause, called=telling(["maximum", "sin"]), program="a.py"))
    titles = [f"maximum with size 7, {needs}: output" for needs in ("ties", found.lead.values)]
    twins = [replace(case(str(number), "torch.nan"), title=one) for number, one in enumerate(titles)]
    assert holder_of(workspace, unshrunk, twins) == "1"
    assert holder_of(workspace, found, [case("passes", "0.0")]) == ""
    assert holder_of(workspace, found, [case("passes", "0.0"), case("fails", "torch.nan")]) == "fails"


def test_leads_of_one_cause_make_one_bug(found):
    findings = Findings()
    sibling = replace(found.lead, variant=variant_of(start_of("minimum")))
    other = replace(found, lead=sibling, cause=replace(found.cause, called=telling(["sinh"])))
    assert findings.settle(found.lead, found, "")
    assert findings.settle(sibling, replace(found, lead=sibling), "") is None
    assert findings.settle(sibling, other, "")
    assert [list(bug.also_in) for bug in findings.bugs] == [["minimum"], []]


def test_a_lead_that_is_passed_over_is_counted_once(found):
    findings = Findings()
    findings.add_leads([found.lead] * 5)
    while lead := findings.next_lead(with_refusals=False):
        assert findings.open_leads == 1
        findings.settle(lead, None, "")
    assert (findings.open_leads, findings.dismissed) == (0, 5)


def test_two_errors_have_one_cause_if_one_input_brings_both():
    def cause(error, operator, *traits):
        return Cause(Symptom(Harm.ERROR, error), telling([operator]), traits=frozenset(traits))

    first = cause("index out of bounds", "max_pool2d", "not finite")
    assert first.is_same(cause("device-side assert", "max_pool3d", "not finite", "size"))
    assert not first.is_same(cause("device-side assert", "max_pool3d", "size"))
    assert not first.is_same(cause("device-side assert", "gather", "not finite"))


def test_a_dtype_that_eager_takes_only_with_no_elements_is_no_finding(workspace):
    checked = "def checked(x, y):\n    assert x.is_floating_point() or not x.numel()\n"
    start = start_of("hypot", shape=(0, 4))
    start = replace(
        start,
        setup=FAULTY + checked + "    return torch.hypot(x.float(), y.float())",
        sample=replace(start.sample, callee="checked"),
    )

    def finding(dtype):
        lead = lead_in(workspace, variant_of(start, dtype), Harm.ERROR)
        return examined(workspace, lead, draft_of(workspace, lead.program, MODE, lead.symptom))

    assert finding("float64") and finding("int8") is None


def test_every_dtype_that_only_eager_lacks_is_one_bug():
    def refused(name, error):
        start = start_of(name)
        variant = variant_of(replace(start, sample=replace(start.sample, name="")))
        return Lead(variant, MODE.name, Symptom(Harm.UNREFUSED), variant.program(), OWN, error)

    known = refused("lerp", "NotImplementedError not implemented for")
    assert is_broadly_alike(known, refused("sub", "NotImplementedError Subtraction"))
    assert not is_broadly_alike(known, refused("fmod", "RuntimeError ZeroDivisionError"))


def test_one_case_stands_for_every_operator_that_loses_the_sign_of_a_zero():
    def lead(name, symptom, *labels):
        variant = variant_of(start_of(name), *labels)
        return Lead(variant, MODE.name, symptom, variant.program(), "zeros of both signs")

    for symptom, is_alike in ((Symptom(Harm.METADATA, "zero sign"), True), (Symptom(Harm.VALUES), False)):
        assert is_broadly_alike(lead("add", symptom, "size 7"), lead("mul", symptom)) is is_alike


class Scripted:
    """Stands in for a pool and a listener. Each batch gives one lead, and `follow` settles that one's task."""

    def __init__(self, lead, follow):
        self.lead, self.follow = lead, follow

    def submit(self, task, *_):
        future = Future()
        future.set_result(BatchResult([self.lead])) if task is screen_batch else self.follow(future)
        return future

    def progressed(self):
        time.sleep(0.01)

    def hunted(self, seconds):
        hunt = Hunt(self, iter([[start_of("add")]]), 0, (), self)
        hunt.run(1, time.monotonic() + seconds)
        return hunt


def test_a_difference_is_followed_up_past_the_time_limit(found):
    def late(future):
        threading.Timer(0.6, future.set_result, [(None, "")]).start()

    findings = Scripted(found.lead, late).hunted(0.5).findings
    assert (findings.dismissed, findings.open_leads) == (1, 0)


def test_a_fault_of_our_own_costs_one_task_and_leaves_its_lead_open(found):
    error = KeyError("ours")
    hunt = Scripted(found.lead, lambda future: future.set_exception(error)).hunted(0.5)
    assert (hunt.errors, hunt.findings.open_leads) == ([error], 1)


def test_a_users_program_may_have_a_second_bug(found):
    start = replace(found.lead.variant.start, sample=replace(found.lead.variant.start.sample, name=""))

    def finding(*labels):
        lead = replace(found.lead, variant=variant_of(start, *labels), values=OWN)
        cause = replace(found.cause, called=telling(["sin", "cumsum"]), program="a.py", traits=lead.traits)
        return replace(found, lead=lead, cause=cause)

    findings, first, second = Findings(), finding("int8"), finding("float64")
    assert findings.settle(first.lead, first, "")
    findings.add_leads([finding("int32", "size 7").lead, second.lead])
    assert findings.next_lead(with_refusals=False) is second.lead
    assert findings.settle(second.lead, second, "") and findings.next_lead(with_refusals=False) is None


def test_what_eager_refuses_counts_only_if_the_mode_returns_a_value(workspace):
    def confirmed(name):
        variant = variant_of(start_of(name, "int64"))
        return confirm(workspace, lead_in(workspace, variant, Harm.UNREFUSED))

    assert confirmed("remainder") is None
    assert 'expect = { raises = "RuntimeError" }' in confirmed("fmod").text


def test_a_check_that_the_program_skips_when_compiled_is_no_finding(workspace):
    checked = "def checked(x, y):\n    assert torch.compiler.is_compiling()\n    return x + y"
    start = start_of("add")
    variant = variant_of(
        replace(start, setup=FAULTY + checked, sample=replace(start.sample, callee="checked"))
    )
    assert (
        confirm(workspace, Lead(variant, MODE.name, Symptom(Harm.UNREFUSED), variant.program(), OWN)) is None
    )


def test_undefined_behaviour_is_no_finding(workspace):
    def confirmed(weight):
        start = start_of("lerp")
        args = [*start.sample.args, f"torch.tensor({weight}).to(torch.int8).float()"]
        variant = variant_of(replace(start, sample=replace(start.sample, args=args)))
        return confirm(
            workspace, Lead(variant, MODE.name, Symptom(Harm.METADATA, "dtype"), variant.program(), OWN)
        )

    assert confirmed(1.0) and confirmed(1e9) is None


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        (("a.py", "sinh", "div"), ("b.py", "floor_divide"), False),
        (("a.py", "sinh", "tanh"), ("b.py", "sinh"), False),
        (("a.py", "sinh", "mul"), ("b.py", "cosh"), True),
        (("", "adaptive_max_pool2d"), ("", "max_pool3d_with_indices"), True),
        (("", "log1p", "minimum"), ("", "clamp_min"), True),
    ],
)
def test_causes_go_by_their_operators(one, other, is_same):
    first, second = (
        Cause(Symptom(Harm.VALUES), telling(names), program=where) for where, *names in (one, other)
    )
    assert first.is_same(second) is is_same


def test_an_error_keeps_its_gist_for_other_operators_and_dtypes():
    assert gist("\"add_cpu\" not implemented for 'Half'") == gist("\"lerp\" not implemented for 'Bool'")
    assert gist("expected size 3==3, stride 1==4") != gist("index out of bounds")


def test_tritons_error_is_told_by_its_own_words_and_not_by_the_kernel():
    def symptom(quoted, words):
        text = f"compiled raised InductorError: CompilationError: at 11:4: {quoted} {words}"
        found = Fingerprint("raises", "raises", actual="InductorError", text=text)
        return symptom_in(found, f"    {quoted}\n    ^\n{words}")

    first = symptom("x2 = xindex", "atomic_add does not support uint8")
    assert first == symptom("def triton_poi_fused", "atomic_add does not support int8")
    assert first != symptom("x2 = xindex", "cannot broadcast")


def test_a_view_makes_no_other_bug_of_one_that_needs_the_same_values():
    plain = Cause(
        Symptom(Harm.VALUES), telling(["amax"]), traits=frozenset(["not finite"]), is_about_memory=False
    )
    assert plain.is_same(replace(plain, traits=frozenset(["not finite", "layout"]), is_about_memory=True))
    assert not plain.is_same(replace(plain, traits=frozenset(["layout"]), is_about_memory=True))


def test_torchs_samples_can_be_written_and_called(workspace):
    listed = workspace.machine.samples(workspace.interpreter, ["torch.lerp", "nn.Linear", "rand_like"], 0)
    samples = listed.samples
    assert listed.left_out == {"random": ["rand_like"]}
    assert {one.name for one in samples} == {"lerp", "nn.Linear"}
    members = [[Start(one.name, "", one, ()).program()] for one in samples]
    assert Screen(workspace, MODE, 1).refusals(members) == [[""]] * len(samples)


@pytest.mark.parametrize(
    ("statement", "is_undefined"),
    [
        ("x.mul(1e9).to(torch.int8)", True),
        ("x.to(torch.int8)", False),
        ("x.to(torch.int8).slice_scatter(x * 100)", True),
        ("torch.special.chebyshev_polynomial_u(x, 1e300)", True),
        ("torch.special.chebyshev_polynomial_u(x, x)", False),
        ("x.long() << 64", True),
        ("x.long() << 3", False),
        ("x.index_put((torch.tensor([1, 1]),), x[:2] + 1)", True),
        ("x.index_put((torch.tensor([1, 1]),), x[:2] + 1, accumulate=True)", False),
        ("x.clamp(max=2).topk(2)", True),
        ("x.topk(2)", False),
        ("with torch.inference_mode(): torch.zeros(3).argsort()", True),
        ("with torch.inference_mode(): x.argsort()", False),
        ("torch.searchsorted(-x, x)", True),
        ("torch.searchsorted(x, -x)", False),
        ("x[::2].add_(x[:2])", True),
        ("x.add_(x)", False),
        ("rows[0] = 1", True),
        ("x[:1].expand(2, 2).fill_(1)", True),
        ("x.expand(2, 4).sum(); x.add_(1)", False),
        ("x.mul(8e37).sum()", True),
        ("x.mul(8e37).sin()", False),
        ("torch.linalg.det(x.view(2, 2) / 0)", True),
        ("torch.linalg.det(x.view(2, 2))", False),
        ("torch.grid_sampler_2d(x.view(1, 1, 2, 2), x.view(1, 1, 2, 2) * 1e9, 0, 2, True)", True),
        ("torch.grid_sampler_2d(x.view(1, 1, 2, 2) * 1e9, x.view(1, 1, 2, 2), 0, 2, True)", False),
        ("torch.linalg.vector_norm(x / 0)", False),
        ("torch.conv1d(x.view(1, 4), x.view(1, 1, 4) / 0, padding=1)", True),
        ("torch.conv1d(x.view(1, 4) / 0, x.view(1, 1, 4), padding=1)", False),
        ("torch.conv1d(x.view(1, 4) / 0, x[:2].view(1, 1, 2), dilation=2)", True),
    ],
)
def test_what_torch_leaves_undefined(statement, is_undefined):
    names = {"torch": torch, "x": torch.arange(1.0, 5.0), "rows": torch.ones(3).expand(2, 3)}
    with OperatorLogger() as logger:
        exec(statement, names)
    assert bool(logger.log.undefined) is is_undefined
