"""The usual test, for comparison: `assert_close` on outputs and gradients. Prints the cells that it flags."""

import contextlib
import json
import runpy
import sys
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves

# The kernels that torchcase has just built serve here too.
runpy.run_path(str(Path(__file__).parents[2] / "harness/torchcase/worker/process/kernel_cache.py"))[
    "configure"
]()


def run(case, mode):
    torch._dynamo.reset()
    torch.manual_seed(0)
    body = runpy.run_path(case)
    model, args, kwargs = body["model"], body.get("args", ()), body.get("kwargs", {})
    call = model
    if mode == "compile.inductor":
        call = torch.compile(model)
    elif mode != "eager":
        module = model if isinstance(model, torch.nn.Module) else Wrapper(model)
        shapes, strict = body.get("dynamic_shapes"), mode == "export.strict"
        call = torch.export.export(module, tuple(args), kwargs, dynamic_shapes=shapes, strict=strict).module()
    torch.manual_seed(1)
    outputs = [leaf for leaf in tree_leaves(call(*args, **kwargs)) if isinstance(leaf, torch.Tensor)]
    sources = [*tree_leaves((args, kwargs)), *(model.parameters() if hasattr(model, "parameters") else ())]
    sources = [leaf for leaf in sources if isinstance(leaf, torch.Tensor) and leaf.requires_grad]
    generator = torch.Generator().manual_seed(2)
    terms = [
        (out * torch.randn(out.shape, generator=generator)).real.sum() for out in outputs if out.requires_grad
    ]
    return outputs, torch.autograd.grad(sum(terms), sources, allow_unused=True) if terms and sources else ()


class Wrapper(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


if __name__ == "__main__":
    flagged = []
    for case, mode in json.loads(Path(sys.argv[1]).read_text()):
        try:
            with contextlib.redirect_stdout(sys.stderr):
                torch.testing.assert_close(run(case, mode), run(case, "eager"), equal_nan=True)
        except Exception:  # noqa: BLE001 - any failure is an alarm
            flagged.append([case, mode])
    print(json.dumps(flagged))
