"""Cells on other devices than the plain CPU. `lazy` and `cpu:0` take a GPU's path on any machine."""

import os

import torch

from torchcase.worker.record import generators
from torchcase.worker.run.devices import DirtyMemory

WRONG = "expect.output = [0, 0, 0]"
TF32 = """
    @torch._dynamo.register_backend
    def tf32(graph, examples):
        error = lambda: {error} if torch.backends.cudnn.allow_tf32 else {always}
        return lambda x: [graph(x)[0] * (1 + error())]
    model, args = lambda x: x + 1, (torch.ones(2),)
"""


def test_an_absent_gpu_fails_only_when_required(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    project.add("a")
    assert project.run("--require", "eager").status == 0
    required = project.run("--require", "cuda")
    assert required.status == 1 and required.cell("a", device="cuda").verdict == "unsupported"
    assert project.comment_colour() == "red"
    assert project.run("--require", "cuda", "--device", "cpu").status == 1


def test_a_case_moves_to_another_device_without_edits(project):
    body = """
        class Net(torch.nn.Linear):
            def forward(self, v):
                return super().forward(v) * self.table + torch.ones(2)
        model, args = Net(2, 2), (torch.ones(1, 2),)
        model.table = torch.full((2,), 3.0)
        observe = lambda: {"where": [t.device.type for t in (model.table, model.weight, model(*args))]}
    """
    project.add(
        "moves",
        body,
        "expect.observe.where = ['lazy', 'lazy', 'lazy']",
        ["compile.eager", "export.nonstrict"],
    )
    project.add("wrong", header=WRONG)
    project.add("prints", "def model():\n    print(torch.ones(1).sum().item())")
    project.add("stays", "model, args = torch.neg, (torch.ones(1, device='cpu'),)")
    run = project.run("--device", "lazy")
    # torch neither compiles nor exports lazy tensors, and that must not look like a pass.
    assert [cell.verdict for cell in run.results.cells if "moves" in cell.case] == [
        "pass",
        *["unsupported"] * 2,
    ]
    assert run.cell("wrong", device="lazy").verdict == "fail"
    assert run.cell("prints", device="lazy").verdict == "pass"
    assert "no tensor reached lazy" in run.cell("stays", device="lazy").reason


def test_every_mode_family_works_under_a_default_device(project):
    """With an index, the CPU takes the path of any other device."""
    body = (
        "model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout())\nargs = (torch.ones(4, 2),)"
    )
    project.add(
        "a", body, "min_graphs = 1", ["compile.aot_eager", "export.strict", "export.nonstrict.saveload"]
    )
    run = project.run("--device", "cpu:0")
    assert list(run.verdicts.values()) == ["pass"] * 4, run.output


def test_tf32_is_excused_and_an_error_that_poisons_the_device_ends_the_cell(project):
    for name, (error, always) in {"tf32": (1e-3, 0), "always": (1e-3, 1e-3), "gross": (1, 0)}.items():
        project.add(name, TF32.format(error=error, always=always), "devices = ['cpu:0']", ["compile.tf32"])
    failing = "model = lambda v, i: v.index_select(0, i)\ncalls = [(torch.ones(3), torch.tensor([n])) for n in (8, 0)]"
    project.add(
        "poisoned",
        f"{failing}\nobserve = lambda: 1 / 0",
        "devices = ['lazy']\nexpect.raises = 'RuntimeError'",
    )
    run = project.run()
    cells = [run.cell(name, "compile.tf32", "cpu:0") for name in ("tf32", "always", "gross")]
    assert [cell.verdict for cell in cells] == ["pass", "fail", "fail"]
    assert cells[0].notes == ("output: differs from eager by up to 0.002, and agrees with TF32 off",)
    assert run.cell("poisoned", device="lazy").verdict == "pass"


def test_a_device_that_is_lost_during_the_run_fails_it(project):
    project.write(
        "site/sitecustomize.py",
        "import os, torch._lazy.ts_backend as backend\nreal = backend.init\n"
        "def init():\n    assert not os.path.exists('lost'), 'it fell off the bus'\n    real()\nbackend.init = init",
    )
    project.add("a", "open('lost', 'w').close()\nmodel, args = torch.neg, (torch.ones(1),)")
    project.add("b")
    run = project.spawn(
        "torchcase", "run", "--device", "lazy", env={**os.environ, "PYTHONPATH": str(project.root / "site")}
    )
    lost = run.cell("b", device="lazy")
    assert run.status == 1 and lost.broken_environment and "it fell off the bus" in lost.reason


def test_tf32_is_turned_off_however_the_program_turned_it_on(project):
    body = TF32.format(error=1e-3, always=0).replace(
        "cudnn.allow_tf32", "cudnn.conv.fp32_precision == 'tf32'"
    )
    for name, owner in {"all": "", "cudnn": ".cudnn", "conv": ".cudnn.conv"}.items():
        setting = f"    torch.backends{owner}.fp32_precision = 'tf32'\n"
        project.add(name, body + setting, "devices = ['cpu:0']", ["compile.tf32"])
    run = project.run()
    assert set(run.verdicts.values()) == {"pass"} and run.cell("all", "compile.tf32", "cpu:0").notes


def test_a_test_that_exists_only_where_a_gpu_is_visible_runs_there(project, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    tests = """
import os, torch
if os.environ.get("CUDA_VISIBLE_DEVICES") != "":
    def test_gpu():
        assert torch.compile(torch.neg, backend="eager")(torch.ones(1)) < 0
else:
    def test_cpu():
        assert torch.compile(torch.neg, backend="eager")(torch.ones(1)) < 0
"""
    project.write("test_it.py", tests)
    run = project.run("--tests", "test_it.py", "--device", "cpu", "--device", "cpu:0", "--mode", "eager")
    cells = {(cell.case, cell.device) for cell in run.results.cells}
    assert cells == {("test_it.py::test_cpu", "cpu"), ("test_it.py::test_gpu", "cpu:0")}


def test_more_ranks_than_devices_is_not_what_require_asks_for(project):
    project.add("a", header="ranks = 2")
    project.add("b")
    run = project.run("--device", "lazy", "--require", "lazy")
    assert run.status == 0 and run.cell("a", device="lazy").verdict == "unsupported"


def test_a_numbered_gpu_has_its_own_generator(monkeypatch):
    states = {"cuda:0": torch.zeros(1, dtype=torch.uint8), "cuda:1": torch.zeros(1, dtype=torch.uint8)}
    monkeypatch.setattr(torch.cuda, "get_rng_state", lambda device="cuda:0": states[device])
    monkeypatch.setattr(
        torch.cuda, "set_rng_state", lambda state, device="cuda:0": states[device].copy_(state)
    )
    before = generators.digest("cuda:1")
    with generators.preserved("cuda:1"):
        states["cuda:1"] += 1
        assert generators.digest("cuda:1") != before
    assert generators.digest("cuda:1") == before


def test_a_devices_uninitialised_memory_is_made_dirty():
    with DirtyMemory():
        made = [torch.empty(2, 2), torch.empty_like(torch.ones(3)), torch.ones(1).new_empty(2)]
        assert torch.zeros(2).tolist() == [0, 0]
    assert all((one > 1e38).all() for one in made)
