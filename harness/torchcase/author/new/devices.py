"""Lifts a hard-coded GPU to whichever device the cell runs on."""

import ast
import copy
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torchcase.author.new.notes import Remark
from torchcase.author.new.steps import MARK, TracedStep, name_of
from torchcase.author.scopes import N

DEVICE = f"DEVICE{MARK}0"
_GPU = re.compile(r"cuda(:0)?")
_LIFTED_API = re.compile(r"torch\.cuda(\.amp(\.autocast)?|\.is_available|\.manual_seed\w*|\.empty_cache)?")
_ASKS_FIRST = re.compile(r"is_available\(|\.is_cuda\b|== 'cuda'")
_Path = Callable[[ast.AST], str]


@dataclass(frozen=True)
class Placement:
    # Empty for the default.
    devices: tuple[str, ...] = ()
    lifts: bool = False
    notes: tuple[Remark, ...] = ()


def choose_placement(steps: Iterable[TracedStep], path: _Path) -> Placement:
    lines: dict[str, int] = {}
    for step in steps:
        for node in _placing_nodes(step.node):
            kind = _kind(node, path)
            is_guarded = path(node) == "torch.cuda.synchronize" and _ASKS_FIRST.search(ast.unparse(step.node))
            if kind and not is_guarded:
                lines.setdefault(kind, getattr(node, "lineno", 0) or step.line)
    if "needs gpu" in lines:
        note = Remark(lines["needs gpu"], "this works only on CUDA, so the case lists no other device")
        return Placement(("cuda",), notes=(note,))
    if "gpu" in lines:
        note = Remark(lines["gpu"], "the GPU became DEVICE, the cell's device. The bug may still need a GPU")
        return Placement(lifts=True, notes=(note,))
    other = next((kind for kind in ("mps", "xpu", "cpu") if kind in lines), None)
    return Placement((other,) if other else ())


def lifted(node: N, path: _Path) -> N:
    node = copy.deepcopy(node)
    placing = {id(inner) for inner in _placing_nodes(node) if _kind(inner, path) == "gpu"}

    class Lifter(ast.NodeTransformer):
        def visit(self, inner: ast.AST) -> ast.AST:
            is_placing = id(inner) in placing
            self.generic_visit(inner)
            return ast.copy_location(_on_device(inner), inner) if is_placing else inner

    Lifter().generic_visit(node)
    return node


def _on_device(node: ast.AST) -> ast.expr:
    if not isinstance(node, ast.Call):
        return name_of(DEVICE)
    if isinstance(node.func, ast.Attribute) and node.func.attr == "cuda":
        return ast.Call(ast.Attribute(node.func.value, "to", ast.Load()), [name_of(DEVICE)], node.keywords)
    keywords = [*(ast.keyword("enabled", value) for value in node.args[:1]), *node.keywords]
    return ast.Call(ast.Attribute(name_of("torch"), "autocast", ast.Load()), [name_of(DEVICE)], keywords)


def _placing_nodes(node: ast.AST) -> list[ast.AST]:
    """`x.device.type == "cuda"` asks where a tensor is, and must keep asking that."""
    asking = [inner for inner in ast.walk(node) if isinstance(inner, ast.Compare | ast.JoinedStr)]
    skipped = {id(part) for inner in asking for part in ast.walk(inner) if isinstance(part, ast.Constant)}
    return [inner for inner in ast.walk(node) if id(inner) not in skipped]


def _kind(node: ast.AST, path: _Path) -> str | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        if _GPU.fullmatch(node.value):
            return "gpu"
        if re.fullmatch(r"cuda:\d+|CUDA", node.value):
            return "needs gpu"
        return node.value if node.value in ("cpu", "mps", "xpu") else None
    if isinstance(node, ast.Call):
        moves = isinstance(node.func, ast.Attribute) and node.func.attr == "cuda"
        return "gpu" if moves or path(node.func) == "torch.cuda.amp.autocast" else None
    name = path(node) if isinstance(node, ast.Attribute | ast.Name) else ""
    is_special = name.startswith(("torch.cuda.", "triton.")) and not _LIFTED_API.fullmatch(name)
    return "needs gpu" if is_special else None
