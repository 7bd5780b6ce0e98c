"""The suite that people write today: one shared process, `torch._dynamo.reset()` and `assert_close`.

As a script, it runs one cell, or compares two: `python plain_suite.py CASE MODE [MODE]`.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import torch

MODES = Path("modes.txt").read_text().split()


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def empty_graph_caches():
    """As each of torchcase's cells has them. A hit would skip the compiler under test."""
    from torch._functorch._aot_autograd.autograd_cache import AOTAutogradCache
    from torch._inductor.codecache import FxGraphCache

    for cache in (AOTAutogradCache, FxGraphCache):
        cache._get_tmp_dir = staticmethod(lambda folder=tempfile.mkdtemp(): folder)  # noqa: B008


def run(case, mode):
    torch.manual_seed(0)
    body = runpy.run_path(case)
    model, calls = body["model"], body["calls"]() if "calls" in body else [body["args"]]
    module = model if isinstance(model, torch.nn.Module) else Wrapper(model)
    if mode == "compile.inductor":
        empty_graph_caches()
    if mode.startswith("compile."):
        model = torch.compile(model, backend=mode.removeprefix("compile."))
    elif mode != "eager":
        model = torch.export.export(module, body["args"], strict=False).module()
    return [call(model, module, args) for args in calls]


def call(model, module, args):
    output = model(*args)
    sources = [tensor for tensor in (*args, *module.parameters()) if tensor.requires_grad]
    gradients = torch.autograd.grad((output * torch.randn_like(output)).sum(), sources) if sources else ()
    return output.detach(), gradients


def pytest_generate_tests(metafunc):
    cases = sorted(map(str, Path("cases").glob("*.py")))
    metafunc.parametrize(("case", "mode"), [(case, mode) for case in cases for mode in MODES])


def test_agrees_with_eager(case, mode):
    torch._dynamo.reset()
    torch.testing.assert_close(run(case, mode), run(case, "eager"), rtol=1e-4, atol=1e-5)


if __name__ == "__main__":
    first, *others = (run(sys.argv[1], mode) for mode in sys.argv[2:])
    for other in others:
        torch.testing.assert_close(first, other, rtol=1e-3, atol=1e-3)
