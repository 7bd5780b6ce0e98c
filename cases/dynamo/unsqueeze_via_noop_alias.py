"""Adding an axis in place to the result of a no-op contiguous() breaks guard construction."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#198100"
# tags = ["dynamo"]
# modes = ["eager", "compile.eager"]
# known = [
#   { mode = "compile.eager", torch = ">=2.1,<2.3", check = "raises", match = "call 1: eager returned, compiled raised AssertionError", raised_in = "SHAPE_ENV > produce_guards: assert len(constraint) == t.dim()" },
#   { mode = "compile.eager", torch = ">=2.13,<2.16", check = "raises", match = "call 1: eager returned, compiled raised IndexError: list index out of range", raised_in = "_get_code_parts > produce_guards_verbose: track_symint(property_source, ss, constraint_size[i])" },
#   { mode = "compile.eager", torch = ">=2.3,<2.6", check = "raises", match = "call 1: eager returned, compiled raised InternalTorchDynamoError: list index out of range", raised_in = "SHAPE_ENV > produce_guards: track_symint(property_source, ss, constraint[i])" },
#   { mode = "compile.eager", torch = ">=2.6,<2.13", check = "raises", match = "call 1: eager returned, compiled raised InternalTorchDynamoError: IndexError: list index out of range" },
# ]
# ///
import torch


def model(grid):
    grid.contiguous().unsqueeze_(-1)
    return grid


args = (torch.ones(2, 3),)
