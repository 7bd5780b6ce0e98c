"""Turning a parity test on a dynamic size into a float makes the compiler assert."""

# /// script
# [tool.torchcase]
# issue = "pytorch/pytorch#197810"
# tags = ["inductor"]
# modes = ["eager", "compile.inductor"]
# compile = { dynamic = true, fullgraph = true }
# known = [
#   { mode = "compile.inductor", torch = ">=2.13", check = "raises", match = "call 1: eager returned, compiled raised InductorError: AssertionError: ToFloat(False)", raised_in = "__init__ > simple_sympify: raise AssertionError(e)" },
#   { mode = "compile.inductor", torch = ">=2.4,<2.9", check = "raises", match = "call 1: eager returned, compiled raised Unsupported: TypeError <function sym_float at", says = [">: float() argument must be a string or a real number, not 'SymBool'"], raised_in = "model: return seq * float(is_even)" },
#   { mode = "compile.inductor", torch = ">=2.9,<2.13", check = "raises", match = "call 1: eager returned, compiled raised Unsupported: TypeError when making fake tensor call:", raised_in = "compile_wrapper: raise e.with_traceback(None) from e.__cause__  # User compiler error" },
#   { mode = "compile.inductor", torch = ">=2.1,<2.4", check = "raises", match = "call 1: eager returned, compiled raised TorchRuntimeError: Failed running call_function <function sym_float at", says = [">(*(Eq(Mod", "2), 0),), **{}): float() argument must be a string or a real number, not 'SymBool'"], raised_in = "model: return seq * float(is_even)" },
# ]
# ///
import torch


def model(seq):
    is_even = seq.size(0) % 2 == 0
    return seq * float(is_even)


args = (torch.ones(4),)
