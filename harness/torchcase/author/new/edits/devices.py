"""Replaces a hard-coded GPU in a reporter's script by the device that the case is run on.

Many bugs that are reported on CUDA show on the CPU too, or on an emulated GPU. A script that needs CUDA
itself is left as it is.
"""

import ast
import re
from dataclasses import dataclass

from torchcase.author.new.code.listing import (
    CodeListing,
    Located,
    Note,
    TextEdit,
    end_of,
    inserting,
    replacing,
    start_of,
)
from torchcase.author.new.code.names import Names
from torchcase.author.new.edits.gpu_checks import GPU, GpuChecks
from torchcase.modes.families.compile import TRITON

_WORKS_ANYWHERE = re.compile(
    r"torch\.cuda\.(amp(\.\w+)?|is_available|device_count|manual_seed\w*|empty_cache|is_initialized|OutOfMemoryError)"
)
# A statement that calls nothing else only waits, measures or chooses among GPUs.
_HOUSEKEEPING = re.compile(
    r"print|torch\.cuda\.(synchronize|set_device|init|reset_\w+|get_device_\w+|current_device|\w*memory_\w+"
    r"|nvtx\.\w+|is_bf16_supported)"
)
_COMPILES = re.compile(r"torch\.(compiler\.)?compile|.*dynamo\.optimize")
_REGISTERS_A_KERNEL = r"(.*\.)?(impl|register_kernel|custom_op|Library)"
_OTHER_DEVICES = ("mps", "xpu", "cpu")


@dataclass(frozen=True)
class DeviceChoice:
    """The script after its devices were replaced, and the `devices` for its header."""

    listing: CodeListing
    # Empty for the default.
    devices: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    # It has Inductor compile for a GPU, and can do so for an emulated one.
    can_emulate: bool = False


def use_cell_device(listing: CodeListing, device_name: str) -> DeviceChoice:
    rewriter = _DeviceRewriter(listing, device_name)
    rewriter.visit(listing.tree)
    if len(rewriter.gpus) > 1:
        rewriter.needs_cuda.append(max(rewriter.gpus.items())[1])
    if rewriter.needs_cuda:
        text = "this works only on CUDA, so the case lists no other device"
        return DeviceChoice(listing, ("cuda",), (Note(min(map(listing.origin, rewriter.needs_cuda)), text),))
    if rewriter.edits:
        tried = f"{TRITON.name} tries its Triton kernels without a GPU" if rewriter.uses_inductor else ""
        text = f"the GPU became {device_name}, the cell's device. {tried or 'The bug may still need a GPU'}"
        line = listing.origins[min(edit.start[0] for edit in rewriter.edits) - 1]
        return DeviceChoice(listing.edited(rewriter.edits), (), (Note(line, text),), rewriter.uses_inductor)
    return DeviceChoice(listing, tuple(kind for kind in _OTHER_DEVICES if kind in rewriter.named)[:1])


def _uses_inductor(names: Names) -> bool:
    """Says whether a site compiles with Inductor. The mode would replace any other backend."""
    with_backend = {
        call.func for call in names.every(ast.Call) if any(one.arg == "backend" for one in call.keywords)
    }
    compiling = [
        site for site in names.sites if isinstance(site, ast.Call) or _COMPILES.fullmatch(names.path(site))
    ]
    is_named = any(node.value == "inductor" for node in names.every(ast.Constant))
    return any(is_named or getattr(site, "func", site) not in with_backend for site in compiling)


class _DeviceRewriter(ast.NodeVisitor):
    """Collects the edits that remove CUDA from a script, and the nodes for which none would do."""

    def __init__(self, listing: CodeListing, device_name: str) -> None:
        self.edits: list[TextEdit] = []
        self.needs_cuda: list[Located] = []
        # A mention of each GPU, by its index.
        self.gpus: dict[str, Located] = {}
        # The other devices that the script names.
        self.named: set[str] = set()
        self.uses_inductor = _uses_inductor(listing.names)
        self._listing = listing
        self._path = listing.names.path
        self._device = device_name
        self._gpu_checks = GpuChecks(listing.names)
        self._overridden = dict(self._gpu_checks.to_override())
        # Whether the current node is under a check for a device, and so is safe without one.
        self._is_guarded = False
        self._registrations = set(listing.names.calls(_REGISTERS_A_KERNEL))
        self._has_cpu_kernel = any(
            isinstance(node, ast.Constant) and node.value in ("cpu", "CPU")
            for call in self._registrations
            for node in ast.walk(call)
        )

    def visit(self, node: ast.AST) -> None:
        if isinstance(node, ast.expr) and node in self._overridden:
            self._replace(node, str(self._overridden[node]))
        else:
            super().visit(node)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        was_guarded = self._is_guarded
        self._is_guarded |= node.test not in self._overridden and self._gpu_checks.asks_first(node.test)
        self.generic_visit(node)
        self._is_guarded = was_guarded

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self.visit_If(node)

    def visit_Compare(self, node: ast.Compare) -> None:
        """Leave the constant in `x.device.type == "cuda"` alone, since it asks where a tensor is."""
        for side in (node.left, *node.comparators):
            if not isinstance(side, ast.Constant | ast.Tuple | ast.List | ast.Set):
                self.visit(side)

    def visit_MatchValue(self, node: ast.MatchValue) -> None:
        """Leave `case "cuda":` alone, for the same reason."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> None:
        match node.values:
            case [ast.Constant("cuda:"), ast.FormattedValue()]:
                self._replace(node, self._device)
            case parts:
                for part in parts:
                    if isinstance(part, ast.FormattedValue) and self._is_placed_right(part.value):
                        self.visit(part.value)

    def visit_Expr(self, node: ast.Expr) -> None:
        paths = [self._path(call.func) for call in ast.walk(node) if isinstance(call, ast.Call)]
        is_housekeeping = {*paths} - {"print"} and all(map(_HOUSEKEEPING.fullmatch, paths))
        if not is_housekeeping:
            self.generic_visit(node)
        elif self._is_guarded:
            return
        elif self._listing.has_own_lines(node):
            self.edits.append(inserting(start_of(node), f'if {self._device} == "cuda": '))
        else:
            self.edits.append(inserting(start_of(node), f'{self._device} == "cuda" and '))

    def visit_Constant(self, node: ast.Constant) -> None:
        if not isinstance(node.value, str):
            return
        if GPU.fullmatch(node.value):
            self._replace(node, self._device)
            if not self._is_guarded:
                self.gpus[node.value.partition(":")[2] or "0"] = node
        elif node.value == "nccl":
            self._replace(node, f'("nccl" if {self._device} == "cuda" else "gloo")')
        elif node.value in _OTHER_DEVICES and not self._is_guarded:
            self.named.add(node.value)

    def visit_keyword(self, node: ast.keyword) -> None:
        match node:
            case ast.keyword("device", ast.Constant(0)):
                self._replace(node.value, self._device)
            case ast.keyword("pin_memory", ast.Constant(True)):
                self._replace(node.value, f'{self._device} == "cuda"')
        self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        path = self._path(node.func)
        if node in self._registrations:
            if self._has_cpu_kernel:
                return
            for argument in ast.walk(node):
                if isinstance(argument, ast.Constant) and argument.value == "CUDA":
                    self._replace(argument, f"{self._device}.upper()")
        names_cuda_and_index = len(node.args) == 2 and getattr(node.args[0], "value", None) == "cuda"
        if path == "torch.device" and names_cuda_and_index:
            # Tensors made on `cpu:0` are on `cpu`, which compares unequal.
            self._replace(node, f"{self._listing.source(node.func)}({self._device})")
        elif path == "torch.cuda.current_device":
            self._replace(node, self._device)
        elif path == "torch.cuda.amp.autocast":
            self._replace(node, self._autocast(node))
        elif isinstance(node.func, ast.Attribute) and self._moves_to_gpu(node, node.func.attr):
            kept = (f", {ast.unparse(k)}" for k in node.keywords if k.arg != "device")
            line, column = end_of(node.func)
            start = (line, column - len(node.func.attr))
            self.edits.append(TextEdit(start, end_of(node), f"to({self._device}{''.join(kept)})"))
            self.visit(node.func.value)
        else:
            self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute | ast.Name) -> None:
        path = self._path(node)
        owners = ("torch.cuda.", "triton.testing.") if self.uses_inductor else ("torch.cuda.", "triton.")
        is_special = path.startswith(owners) and not _WORKS_ANYWHERE.fullmatch(path)
        if is_special or getattr(node, "attr", "") == "pin_memory":
            if not self._is_guarded:
                self.needs_cuda.append(node)
        elif isinstance(node, ast.Attribute) and not path:
            self.visit(node.value)

    def visit_Name(self, node: ast.Name) -> None:
        self.visit_Attribute(node)

    def _replace(self, node: ast.expr, text: str) -> None:
        self.edits.append(replacing(node, text))

    def _autocast(self, call: ast.Call) -> str:
        """Write `torch.cuda.amp.autocast(...)` as `torch.autocast(DEVICE, ...)`, whose arguments differ."""
        rest = self._listing.between(end_of(call.func), end_of(call)).partition("(")[2]
        for argument, keyword in zip(call.args[1:], ("dtype", "cache_enabled"), strict=False):
            source = self._listing.source(argument)
            rest = rest.replace(source, f"{keyword}={source}", 1)
        if call.args:
            rest = f"enabled={rest}"
        return f"torch.autocast({self._device}{', ' if call.args or call.keywords else ''}{rest}"

    def _moves_to_gpu(self, call: ast.Call, method: str) -> bool:
        is_first_gpu = [getattr(argument, "value", None) for argument in call.args] == [0]
        return method == "cuda" or (method == "to" and is_first_gpu)

    def _is_placed_right(self, node: ast.expr) -> bool:
        """Says if the node's position is right. Before Python 3.12, those inside an f-string can be wrong."""
        written = self._listing.source(node).replace('"', "'")
        return "".join(written.split()) == "".join(ast.unparse(node).split())
