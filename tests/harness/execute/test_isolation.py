"""Nothing that a cell or a warm-up does reaches another cell."""

import pytest

LEAKS = """
import os, sys
import pyro
def model():
    found = [
        str(torch.get_default_dtype()), torch.is_grad_enabled(), torch._dynamo.config.cache_size_limit != 1,
        torch.sin is not torch.cos, hasattr(torch.ops.leak, "op"), len(pyro.get_param_store().keys()),
        os.path.exists("pyproject.toml"), "LEAK" in os.environ, torch.distributions.Distribution._validate_args,
        sys.getrecursionlimit(), torch.nn.Module.__init__.__name__,
    ]
    torch.set_default_dtype(torch.float64)
    torch._dynamo.config.cache_size_limit = 1
    REPLACEMENT
    torch.library.define("leak::op", "() -> ()")
    pyro.param("p", torch.ones(1))
    os.chdir("/")
    os.environ["LEAK"] = "1"
    torch.set_grad_enabled(False)
    return found
assert model() == ["torch.float32", True, True, True, False, 0, True, False, True, 1000, "__init__"]
model, args = torch.neg, (torch.ones(1),)
"""


def test_a_child_left_behind_is_gone_before_the_next_cell(project):
    spawn = "subprocess.Popen(['sleep', '600'], start_new_session=True)"
    project.add("a", f"import subprocess\ndef model():\n    open('orphan', 'w').write(str({spawn}.pid))")
    project.add(
        "b",
        "import os\nmodel = lambda: os.path.exists(f'/proc/{int(open(\"orphan\").read())}')",
        "expect.output = false",
    )
    assert list(project.run("--device", "cpu").verdicts.values()) == ["pass", "pass"]


@pytest.mark.parametrize("workers", ["0", "1"])
def test_no_state_leaks_between_cells_or_from_the_warm_up(project, workers):
    """With one xdist worker, the cells share their servers there too."""
    # A case that replaces one of torch's functions gets no warm server, so the others must not.
    for name, replacement in {"a": "torch.sin = torch.cos", "b": "", "c": ""}.items():
        project.add(
            name,
            LEAKS.replace("REPLACEMENT", replacement),
            modes=["compile.aot_eager", "export.nonstrict"],
            dependencies=["pyro-ppl"],
        )
    run = project.run("--device", "cpu", "-n", workers)
    assert set(run.verdicts.values()) == {"pass"}, run.output


def test_text_beyond_what_is_kept_is_still_compared(project):
    for name, ending in (("same", "'a'"), ("other", "'ab'[COMPILED]")):
        body = f"import sys\nCOMPILED = 'torch._dynamo' in sys.modules\ndef model():\n    print('x' * 2**25, {ending})"
        project.add(name, body, 'expect.stdout = "x a"\nmin_graphs = 0', modes=["compile.eager"])
    run = project.run("--device", "cpu")
    assert run.cell("same", "compile.eager").verdict == "pass"
    assert [finding.check for finding in run.cell("other", "compile.eager").findings] == ["stdout"]


@pytest.mark.releases
def test_the_reference_never_comes_from_a_process_that_loaded_a_kernel(project, release_python):
    body = "import torch._dynamo\nmodel, args = lambda x: x * 0.5, (torch.ones(8),)\nobserve = lambda: {'half': float('2.3e-308') / 4 > 0}"
    project.add("subnormal", body, "expect.observe.half = true", ["compile.inductor"])
    run = project.run("--device", "cpu", "--python", release_python("2.3.0"))
    assert (run.cell("subnormal").verdict, run.cell("subnormal", "compile.inductor").verdict) == (
        "pass",
        "fail",
    )
