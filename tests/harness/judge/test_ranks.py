"""A case that runs as several processes: the rank at fault is named, and nothing is left behind."""

import socket

import psutil
import pytest

from case_project import CaseProject
from expected_findings import assert_findings, found

GROUP = """
import ctypes, os, time
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
with open("traces", "a") as traces:
    print(os.getpid(), os.environ["MASTER_PORT"], file=traces)
"""
SUMMING = GROUP + """
def model(x):
    if rank == 1:
        {}
    total = x.clone()
    dist.all_reduce(total)
    return total

args = (torch.ones(2),)
"""  # fmt: skip
WRONG_ON_RANK_1 = GROUP + """
def model(x):
    return x + (1 if rank == 1 and torch.compiler.is_compiling() else 0)

args = (torch.ones(2),)
"""  # fmt: skip
# name: (statement, header, check, its `actual`)
FAULTS = {
    "segfault": ("ctypes.string_at(0)", "", "crash", "SIGSEGV"),
    "exit": ("os._exit(0)", "", "crash", "0"),
    "exception": ("raise KeyError('mine')", "", "raises", "KeyError"),
    "hang": ("time.sleep(600)", "timeout = 3", "timeout", "3"),
}
COMPILED = ["compile.eager"]


def add_faults(project):
    for name, (statement, header, _, _) in FAULTS.items():
        project.add(name, SUMMING.format(statement), f"ranks = 3\n{header}")
    project.add("healthy", SUMMING.format("pass"), "ranks = 3\nexpect.output = [3, 3]")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    project = CaseProject(tmp_path_factory.mktemp("ranks"))
    add_faults(project)
    return project, project.run("--device", "cpu", "-n", "2")


@pytest.mark.parametrize("name", FAULTS)
def test_only_the_rank_at_fault_is_blamed(faulty, name):
    _, run = faulty
    *_, check, actual = FAULTS[name]
    assert_findings(run.cell(name), found(check, actual=actual, ranks=(1,)))
    assert run.cell("healthy").verdict == "pass"


def test_no_process_or_port_is_left(faulty):
    project, _ = faulty
    traces = [tuple(map(int, line.split())) for line in (project.root / "traces").read_text().splitlines()]
    assert len(traces) >= 3 * (len(FAULTS) + 1)
    assert not [pid for pid, _ in traces if psutil.pid_exists(pid)]
    for port in {port for _, port in traces}:
        socket.create_server(("127.0.0.1", port)).close()


def test_a_wrong_value_on_one_rank_is_named_and_reproduced(project, run_script):
    project.add("a", WRONG_ON_RANK_1, "ranks = 2", modes=COMPILED)
    cell = project.run("--device", "cpu").cell("a", "compile.eager")
    wrong = {"place": "output", "call": 1, "expected": "1.0", "actual": "2.0"}
    assert_findings(cell, found("values", **wrong, ranks=(1,), words="on rank 1: output"))
    project.torchcase("repro", cell.id, "--results", "torchcase-results/results.json", "-o", "show.py")
    shown = run_script(project.root / "show.py", project.root)
    assert shown.status and "Tensor-likes are not close" in shown.output, shown.output


def test_a_wrong_value_that_a_later_collective_spreads_is_blamed_on_its_source(project):
    body = WRONG_ON_RANK_1.replace("args = (torch.ones(2),)", "") + (
        "def calls():\n"
        "    shared = torch.ones(2)\n"
        "    yield (shared,)\n"
        "    shared = shared + (rank == 1 and torch._dynamo.utils.counters['stats']['calls_captured'])\n"
        "    dist.all_reduce(shared)\n"
        "    yield (shared,)\n"
    )
    project.add("a", body, "ranks = 2", modes=COMPILED)
    result = project.run("--device", "cpu").cell("a", "compile.eager")
    assert {finding.ranks for finding in result.findings} == {(1,)}
    assert any("may follow from rank 1" in entry.reason for entry in result.not_compared)


def test_a_script_takes_ranks(project):
    body = (
        WRONG_ON_RANK_1
        + "dist.all_reduce(torch.compile(model, backend='eager')(*args))\ndist.destroy_process_group()"
    )
    project.add("a", body, "ranks = 2\nscript = true", modes=["as_written"])
    result = project.run("--device", "cpu").cell("a", "as_written")
    assert [(finding.check, finding.ranks) for finding in result.findings] == [("values", (1,))]


def test_ranks_draw_different_inputs(project):
    body = GROUP + "both = [None, None]\ndist.all_gather_object(both, torch.rand(1).item())\n"
    project.add("a", body + "model = lambda: both[0] != both[1]", "ranks = 2\nexpect.output = true")
    assert project.run("--device", "cpu").status == 0


def test_a_wrong_shard_of_a_dtensor_is_seen(project):
    body = WRONG_ON_RANK_1.replace("def model", "def shard") + (
        "from torch.distributed.tensor import DTensor, Shard, init_device_mesh\n"
        "mesh = init_device_mesh('cpu', (2,))\n"
        "model = lambda x: DTensor.from_local(shard(x), mesh, [Shard(0)], run_check=False)"
    )
    project.add("a", body, "ranks = 2", modes=COMPILED)
    findings = project.run("--device", "cpu").cell("a", "compile.eager").findings
    assert [(finding.place, finding.ranks) for finding in findings] == [("output._local_tensor", (1,))]


def test_gradients_behind_an_asynchronous_collective_are_compared(project):
    body = (
        GROUP
        + """
from torch.distributed._functional_collectives import AsyncCollectiveTensor

class Pending(torch.autograd.Function):
    # As a tensor-parallel layer returns it: only the stand-in requires grad.
    forward = staticmethod(lambda ctx, x: AsyncCollectiveTensor(x.detach().clone()))
    backward = staticmethod(lambda ctx, grad: grad)

def model(x):
    y = x.detach() + (x - x.detach()) * (3 if rank == 1 and torch.compiler.is_compiling() else 1)
    return torch.compiler.disable(Pending.apply)(y)

args = (torch.ones(2, requires_grad=True),)
"""
    )
    project.add("a", body, "ranks = 2\ntolerance.rtol = 0.01", modes=COMPILED)
    findings = project.run("--device", "cpu").cell("a", "compile.eager").findings
    assert [(finding.check, finding.ranks) for finding in findings] == [("gradients", (1,))]


def test_gradients_that_ddp_did_not_average_are_not_put_down_to_rounding(project):
    body = (
        GROUP
        + """
class Scale(torch.nn.Linear):
    def forward(self, x):
        return x * self.weight

model, args = torch.nn.parallel.DistributedDataParallel(Scale(2, 1, bias=False)), (torch.randn(2),)

def average_in_eager_only(state, bucket):
    if not torch._dynamo.utils.counters["stats"]["unique_graphs"]:
        dist.all_reduce(bucket.buffer().div_(2))
    done = torch.futures.Future()
    done.set_result(bucket.buffer())
    return done

model.register_comm_hook(None, average_in_eager_only)
"""
    )
    project.add("a", body, "ranks = 2", modes=COMPILED)
    (finding,) = project.run("--device", "cpu").cell("a", "compile.eager").findings
    assert (finding.check, finding.place, finding.ranks) == ("gradients", "model.module.weight", (0, 1))


def test_a_rank_that_is_only_sent_a_wrong_value_is_not_blamed(project):
    sending = "step, x = torch.compile(model, backend='eager'), args[0]\n" + (
        "dist.send(step(x), 0) if rank else (dist.recv(x, 1), step(x))"
    )
    project.add("a", WRONG_ON_RANK_1 + sending, "ranks = 2\nscript = true", modes=["as_written"])
    findings = project.run("--device", "cpu").cell("a", "as_written").findings
    assert [finding.ranks for finding in findings] == [(1,)]
