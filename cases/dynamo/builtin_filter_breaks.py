"""The filter builtin cannot be traced, so a full graph is refused."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#128944"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# compile = { fullgraph = true }
# known = [
#   { mode = "compile.eager", torch = ">=2.4,<2.6", check = "raises", match = "call 1: eager returned, compiled raised Unsupported: builtin: filter [<class", says = ["'torch._dynamo.variables.functions.NestedUserFunctionVariable'>, <class 'torch._dynamo.variables.lists.ListVariable'>]"], raised_in = "model: return sum(filter(lambda t: t.ndim == 2, items))" },
#   { mode = "compile.eager", torch = ">=2.1,<2.4", check = "raises", match = "call 1: eager returned, compiled raised Unsupported: call_function BuiltinVariable(filter) [NestedUserFunctionVariable(),", says = ["ListVariable()] {}"], raised_in = "model: return sum(filter(lambda t: t.ndim == 2, items))" },
# ]
# ///
import torch


def model(items):
    return sum(filter(lambda t: t.ndim == 2, items))


args = ([torch.ones(2, 2), torch.ones(2), torch.eye(2)],)
