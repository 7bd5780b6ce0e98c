"""Calling a PyroModule makes its frozen parameter learnable."""

# /// script
# dependencies = ["pyro-ppl"]
# [tool.torchcase]
# issue = "pyro-ppl/pyro#3438"
# tags = ["libraries", "smoke"]
# modes = ["eager", "compile.eager", "export.strict", "export.nonstrict"]
# expect.observe.store = ["live"]
# expect.observe.fixed_after_step = [1.0]
# skip = [
#     { mode = "export.strict", reason = "strict export refuses Pyro's effect handlers" },
#     { torch = ">=2.16", package = "pyro-ppl<=1.9.2", reason = "this Pyro needs torch.jit.script to import" },
# ]
# known = [
#   { mode = "compile.eager", torch = ">=2.1,<2.4", check = "expect", match = "observe.store: expected ['live'], got []" },
#   { torch = ">=2.1", check = "expect", match = "observe.fixed_after_step: expected 1.0, got" },
#   { mode = "compile.eager", torch = ">=2.4", check = "expect", match = "observe.store: expected ['live'], got ['fixed', 'live']" },
#   { mode = "eager", torch = ">=2.1", check = "expect", match = "observe.store: expected ['live'], got ['fixed', 'live']" },
#   { mode = "compile.eager", torch = ">=2.1,<2.4", check = "observe", match = "observe.store: eager has length 2, compiled has length 0", max_elements = 0 },
#   { mode = "compile.eager", torch = ">=2.4", check = "frozen", match = "model.fixed, call 1: requires_grad changed from False to True" },
#   { mode = "eager", torch = ">=2.1", check = "frozen", match = "model.fixed, call 1: requires_grad changed from False to True" },
#   { mode = "compile.eager", torch = ">=2.1,<2.4", check = "state", match = "model.live, call 1: eager has .unconstrained, compiled has nothing more" },
#   { mode = "compile.eager", torch = ">=2.1,<2.4", check = "state", match = "model.fixed, call 1: eager has .unconstrained, compiled has nothing more" },
#   { mode = "compile.eager", torch = ">=2.1,<2.4", check = "state", match = "model.fixed, call 1: eager is a leaf that requires grad, compiled does not require grad" },
#   { mode = "export.nonstrict", torch = ">=2.3", check = "state", match = "model.fixed, call 1: eager is a leaf that requires grad, exported does not require grad" },
#   { mode = "compile.eager", torch = ">=2.6,<2.9", check = "unchecked", match = "no graph was captured, so the compiler was not tested" },
#   { mode = "export.nonstrict", torch = ">=2.6", check = "source", match = "pyro.nn.module:_PYRO_PARAM_STORE: export left a fake tensor in it, so a later eager call gets no numbers from there" },
# ]
# ///
import pyro
import torch


class Net(pyro.nn.PyroModule):
    def __init__(self):
        super().__init__()
        self.live = torch.nn.Parameter(torch.ones(1))
        self.fixed = torch.nn.Parameter(torch.ones(1), requires_grad=False)

    def forward(self, v):
        return v * self.live + self.fixed


model = Net()
args = (torch.ones(1),)


def regression():
    pyro.sample("y", pyro.distributions.Normal(model(*args), 1.0).to_event(1), obs=torch.tensor([5.0]))


def observe():
    store = sorted(pyro.get_param_store().keys())
    # The report's own path: an inference step must not move a frozen value.
    optimizer = pyro.optim.SGD({"lr": 0.1})
    pyro.infer.SVI(regression, lambda: None, optimizer, pyro.infer.Trace_ELBO()).step()
    return {"store": store, "fixed_after_step": model.fixed.detach()}
