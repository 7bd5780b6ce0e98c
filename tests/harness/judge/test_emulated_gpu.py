"""The mode `compile.inductor.triton`, from end to end. The real bugs that it shows are in `cases/triton`."""

import pytest

from expected_findings import assert_findings, found

pytest.importorskip("triton", reason="Triton exists only for Linux")

MODE = "compile.inductor.triton"
PLANT = """
from torch._inductor.codegen.triton import TritonKernelOverrides
TritonKernelOverrides.{} = staticmethod(lambda x: f"{}")
def model(x):
    return x.sin()
args = (torch.arange(3.0, requires_grad=True),)
"""
NO_MASKS = """
from torch._inductor.codegen.triton import TritonKernel
TritonKernel._has_constant_mask = lambda kernel, tree: True
model, args = torch.exp, (torch.ones(5),)
"""
KERNEL = """
import triton
import triton.language as tl

@triton.autotune([triton.Config({{"BLOCK": 8}}), triton.Config({{"BLOCK": 16}})], key=[])
@triton.jit
def double(source, target, count, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + i, {} * 2, i < count)

def model(x):
    y = torch.empty_like(x)
    double[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y, len(x))
    return y

args = (torch.arange(3.0),)
"""
HEALTHY_KERNEL = KERNEL.format("tl.load(source + i, i < count)")
SORT = "model, args = torch.argsort, (torch.arange(8) {},)"
WRONG_SORT = """
from torch._inductor import ir
create = ir.Sort.create
ir.Sort.create = lambda **options: create(**{**options, "descending": True})
"""
WRONG_TEMPLATES = """
from torch._inductor.select_algorithm import TritonTemplateKernel
import functools
store = TritonTemplateKernel.store_output
@functools.wraps(store)
def broken(kernel, indices, value, *more, **options):
    return store(kernel, indices, f"tl.nothing({value})", *more, **options)
TritonTemplateKernel.store_output = broken
model, args = torch.mm, (torch.ones(16, 16), torch.ones(16, 16))
"""
LACKED = "tl.extra.cuda.libdevice.tgamma({})"
# A body, a header, and the findings in the mode.
JUDGED = {
    "wrong_backward": (PLANT.format("cos", "-tl_math.cos({x})"), "", [found("gradients", stage="inductor")]),
    "does_not_compile": (PLANT.format("sin", "libdevice.pow({x}, {x}.to(tl.int8))"), "", [found("raises", words="triton.language.int8")]),
    "no_masks": (NO_MASKS, "", [found("bounds", aspect="load", stage="inductor"), found("bounds", aspect="store", actual="5", expected="5")]),
    "own_kernel": (HEALTHY_KERNEL, "expect.output = [0, 2, 4]", []),
    "own_kernel_strays": (KERNEL.format("tl.load(source + i)"), "", [found("bounds", place="double", stage="eager")]),
    "no_template_compiles": (WRONG_TEMPLATES, "compile.mode = 'max-autotune'", [found("raises", words="nothing")]),
    "dynamic": ("model = torch.nn.Softmax(0)\ncalls = [(torch.randn(n),) for n in (3, 5, 9)]", "compile.mode = 'reduce-overhead'", []),
    "ties": (SORT.format("% 2"), "", []),
    "wrong_sort": (WRONG_SORT + SORT.format("% 2"), "", [found("values", stage="inductor")]),
    "bad_index": ("model, args = lambda x, i: x[i], (torch.ones(3), torch.tensor([7, 0]))", "expect.raises = 'IndexError'", []),
    "aten": ("model, args = torch.mm, (torch.ones(32, 32), torch.ones(32, 32))", "", []),
}  # fmt: skip
# A body, a header, and a part of the reason.
UNSUPPORTED = {
    "caught": (
        "import contextlib\n" + KERNEL.format(LACKED.format("tl.load(source + i, i < count)")) + "with contextlib.suppress(Exception):\n    model(*args)\nmodel = torch.neg",
        "",
        "lacks the function __nv_tgammaf",
    ),
    "large": ("model, args = lambda x: (x[:, None] * x).sin().sum(1), (torch.ones(2**18),)", "", "too large"),
    "by_zero": ("model, args = lambda x: x // x, (torch.zeros(2).long(),)", "expect.raises = 'RuntimeError'", "would not on a GPU"),
    "timing": ("model, args = torch.neg, (torch.ones(2),)", "config.inductor.benchmark_fusion = true", "benchmark_fusion"),
    "cpp_wrapper": ("model, args = torch.neg, (torch.ones(2),)", "config.inductor.cpp_wrapper = true", "cpp_wrapper"),
}  # fmt: skip


@pytest.fixture(scope="module")
def run(module_project):
    for name, (body, header, _) in (JUDGED | UNSUPPORTED).items():
        module_project.add(name, body, header, [MODE])
    module_project.add("strays_first", KERNEL.format(LACKED.format("tl.load(source + i)")), modes=[MODE])
    return module_project.run("--require", MODE)


@pytest.mark.parametrize("name", JUDGED)
def test_the_verdict(run, name):
    cell, findings = run.cell(name, MODE), JUDGED[name][2]
    assert_findings(cell, *findings)
    assert cell.verdict == ("fail" if findings else "pass")
    assert [("no Triton kernel ran" in warning) for warning in cell.warnings] == [True] * (name == "aten")


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_what_needs_a_real_gpu_is_unsupported(run, name):
    cell = run.cell(name, MODE)
    assert cell.verdict == "unsupported" and UNSUPPORTED[name][2] in cell.reason and cell.fails_run


def test_eager_runs_the_programs_own_kernel_and_a_real_gpu_has_no_such_cell(run):
    assert run.cell("own_kernel").verdict == "pass" and run.cell("ties", MODE).notes
    assert_findings(run.cell("own_kernel_strays"), found("bounds", aspect="load", call=1))
    assert_findings(run.cell("strays_first"), found("bounds", aspect="load"))
    assert {cell.device for cell in run.results.cells if cell.mode == MODE} == {"cpu"}


def test_repro_writes_a_script_for_a_real_gpu(run, module_project):
    done = module_project.torchcase(
        "repro", f"cases/no_masks.py::{MODE}-cpu", "--results", "torchcase-results/results.json"
    )
    assert done.status == 0 and "set_default_device('cuda')" in done.output
    assert "compute-sanitizer" in done.output and "was not run on one" in done.output


def test_a_librarys_kernel_is_tested_through_its_own_tests(project):
    project.write("doubling.py", f"import torch\n{HEALTHY_KERNEL}")
    project.write(
        "test_it.py", "import doubling\ndef test_it():\n    assert doubling.model(*doubling.args)[2] == 4"
    )
    modes = ("--mode", MODE, "--mode", "compile.inductor")
    run = project.run("--tests", "test_it.py", "--target", "doubling.model", *modes)
    verdicts = {cell.mode: cell.verdict for cell in run.results.cells}
    assert verdicts == {"eager": "pass", MODE: "pass", "compile.inductor": "unsupported"}, run.output


@pytest.mark.releases
def test_an_old_torch_fails_the_run_only_if_the_mode_is_required(project, release_python):
    project.add("a", modes=[MODE])
    options = ("--device", "cpu", "--python", release_python("2.6.0"))
    run = project.run(*options, "--require", MODE)
    assert run.status == 1 and run.cell("a").verdict == "pass"
    assert run.cell("a", MODE).verdict == "unsupported" and "torch 2.9" in run.cell("a", MODE).reason
