"""Batch norm with a cumulative average cannot be captured as one graph in training mode."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#194504"
# tags = ["dynamo"]
# modes = ["eager", "compile.aot_eager"]
# compile = { fullgraph = true }
# known = [
#   { mode = "compile.aot_eager", torch = ">=2.6,<2.9", check = "raises", match = "call 1: eager returned, compiled raised Unsupported: Tensor.item", raised_in = "method_item > unimplemented: raise Unsupported(msg, case_name=case_name)" },
#   { mode = "compile.aot_eager", torch = ">=2.13", check = "raises", match = "call 1: eager returned, compiled raised UserError: Could not guard on data-dependent expression FloatTrueDiv(" },
#   { mode = "compile.aot_eager", torch = ">=2.1,<2.6", check = "raises", match = "call 1: eager returned, compiled raised Unsupported: data dependent operator: aten._local_scalar_dense.default" },
#   { mode = "compile.aot_eager", torch = ">=2.9,<2.13", check = "raises", match = "call 1: eager returned, compiled raised Unsupported: Unsupported Tensor.item() call with capture_scalar_outputs=False: Dynamo", says = ["does not support tracing `Tensor.item()` with config.capture_scalar_outputs=False"] },
# ]
# ///
import torch

model = torch.nn.Sequential(torch.nn.BatchNorm1d(3, momentum=None))
args = (torch.randn(5, 3),)
