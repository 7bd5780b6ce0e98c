"""The names by which reports compile, export and report."""

import ast
import re

from torchcase.author.scopes import method_name

COMPILE = ("torch.compile", "torch.compiler.compile")
OPTIMIZE = ("torch._dynamo.optimize", "torch._dynamo.optimize_assert", "torchdynamo.optimize")
EXPORT = (
    *("torch.export.export", "torch.export.export_for_training", "torch._export.export"),
    *("torch.export._trace._export", "torch._export.capture_pre_autograd_graph"),
)
DYNAMO_EXPORT = "torch._dynamo.export"
EXPORT_AND_AOTI = "torch._export.aot_compile"
# Each takes an exported program first.
ENDINGS = {
    "torch.export.unflatten": ".unflatten",
    "torch.export.unflatten.unflatten": ".unflatten",
    "torch._export.unflatten.unflatten": ".unflatten",
    "torch.export.save": ".saveload",
    "torch._export.save": ".saveload",
    "torch._inductor.aoti_compile_and_package": ".aoti",
    "torch._inductor.aot_compile": ".aoti",
}
# Each gives back what was last put away with that ending.
LOADERS = {
    "torch.export.load": ".saveload",
    "torch._export.load": ".saveload",
    "torch._inductor.aoti_load_package": ".aoti",
    "torch._inductor.package.load_package": ".aoti",
    "torch._export.aot_load": ".aoti",
}
CAPTURING = (*COMPILE, *OPTIMIZE, *EXPORT, DYNAMO_EXPORT, EXPORT_AND_AOTI)
RESETS = ("torch._dynamo.reset", "torch.compiler.reset")
NO_GRAD = ("torch.no_grad", "torch.autograd.no_grad")

_REPORTS = re.compile(
    r"print|display|breakpoint|exit|quit|input|help|(pprint|logging|logger|log|traceback|warnings|pdb|time|gc"
    r"|faulthandler|unittest|pytest|matplotlib|plt|timeit|torch\.testing|numpy\.testing|torch\._logging"
    r"|torch\.profiler|torch\.autograd\.profiler|torch\.utils\.collect_env|torch\._dynamo\.utils)\..*"
    r"|sys\.(exit|stdout\..*|stderr\..*)|os\._exit|self\.(assert|fail|skip|subTest).*|(.*\.)?run_tests"
    r"|torch\.(allclose|equal|isclose|set_printoptions|_dynamo\.explain|_dynamo\.testing\.same)"
    r"|torch\.cuda\.(synchronize|empty_cache|manual_seed.*|set_device|reset_.*)|contextlib\.redirect_std.*"
    r"|torch\._inductor\.utils\.(fresh|clear)_.*|tempfile\..*"
)
_ONLY_LOOK = (
    *("type", "isinstance", "len", "str", "repr", "id", "dir", "vars", "hasattr", "callable", "format"),
    *("list", "dict", "tuple", "zip", "enumerate", "getattr", "setattr", "object.__setattr__"),
)


def only_reports(path: str) -> bool:
    """Whether this function prints, compares, measures or tidies up, and so leaves the program alone."""
    return bool(_REPORTS.fullmatch(path))


def never_runs_its_arguments(path: str, call: ast.Call) -> bool:
    return only_reports(path) or path in _ONLY_LOOK or method_name(call) in ("format", "append")


def argument(call: ast.Call, position: int | None, *keywords: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg in keywords), None)
