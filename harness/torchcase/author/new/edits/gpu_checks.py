"""Finds checks such as `torch.cuda.is_available()` that make a reporter's script skip its work on a CPU."""

import ast
import re
from collections.abc import Iterator, Sequence

from torchcase.author.new.code.names import Names

GPU = re.compile(r"cuda(:\d+)?")
_GPU_CHECK = re.compile(
    r"torch\.cuda\.(is_available|device_count|get_device_capability|is_bf16_supported)|torch\.version\.cuda"
    r"|torch\.accelerator\.is_available|(.*\.)?(has_triton|(HAS|TEST|RUN)_(CUDA|GPU|TRITON)\w*|SM\d+OrLater|is_cuda)"
)
_EXITS = re.compile(r"(sys\.|os\._)?exit|quit|pytest\.skip|self\.skipTest")
_SKIPS = {"skipIf": False, "skipif": False, "skipUnless": True}


class GpuChecks:
    """Recognises the conditions in a script that ask whether there is a GPU."""

    def __init__(self, names: Names) -> None:
        self._names = names
        # The variables that hold such an answer, as in `use_cuda = torch.cuda.is_available()`.
        self._flags: set[str] = set()
        for node in self._names.every(ast.Assign):
            if isinstance(node.targets[0], ast.Name) and self.answer_with_gpu(node.value):
                self._flags.add(node.targets[0].id)

    def answer_with_gpu(self, test: ast.expr) -> bool | None:
        """Evaluate a condition as on a machine with a GPU. Returns None if it asks anything else too."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                answer = self.answer_with_gpu(operand)
                return None if answer is None else not answer
            case ast.BoolOp(kind, operands):
                answers = [self.answer_with_gpu(operand) for operand in operands]
                return None if None in answers else (all if isinstance(kind, ast.And) else any)(answers)
            case ast.Compare(_, [ast.Eq() | ast.NotEq() as kind], [ast.Constant(str(s))]) if GPU.fullmatch(s):
                return isinstance(kind, ast.Eq)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as kind], [ast.Constant("cpu")]):
                return None if _asks_a_tensor(left) else isinstance(kind, ast.NotEq)
            case ast.Compare(left, [kind], [right]) if self.answer_with_gpu(left):
                asks_for_none = isinstance(right, ast.Constant) and not right.value
                if isinstance(kind, ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
                    return isinstance(kind, ast.Eq | ast.Is) != asks_for_none
                return isinstance(kind, ast.Gt | ast.GtE)
            case ast.Call(inner) | ast.Subscript(inner):
                return self.answer_with_gpu(inner)
        path = self._names.path(test)
        return True if path in self._flags or _GPU_CHECK.fullmatch(path) else None

    def to_override(self) -> Iterator[tuple[ast.expr, bool]]:
        """Yield each condition that keeps the script from its work, with the value that lets it through."""
        for check in self._names.every(ast.Assert):
            if self.answer_with_gpu(check.test):
                yield check.test, True
        for call in self._names.every(ast.Call):
            passes = _SKIPS.get(self._names.path(call.func).rpartition(".")[2])
            if passes is not None and any(map(self._asks, call.args[:1])):
                yield call.args[0], passes
        for branch in self._names.every(ast.If):
            is_mixed = isinstance(branch.test, ast.BoolOp) and self.answer_with_gpu(branch.test) is None
            for test in getattr(branch.test, "values", ()) if is_mixed else [branch.test]:
                if (answer := self.answer_with_gpu(test)) is None:
                    continue
                with_gpu, without = (branch.body, branch.orelse) if answer else (branch.orelse, branch.body)
                works_only_with_gpu = self._does_the_work(with_gpu) and not self._does_the_work(without)
                if works_only_with_gpu or self._exits_early(without, test):
                    yield test, answer

    def asks_first(self, test: ast.expr) -> bool:
        """Says if the condition asks for a device, so that the code under it can count on that device."""
        paths = (self._names.path(node) for node in ast.walk(test))
        return self._asks(test) or any(path.endswith(".is_available") for path in paths)

    def _asks(self, test: ast.expr) -> bool:
        parts = (node for node in ast.walk(test) if isinstance(node, ast.expr))
        return any(self.answer_with_gpu(part) is not None for part in parts)

    def _exits_early(self, branch: Sequence[ast.stmt], test: ast.expr) -> bool:
        match branch[-1:]:
            case [ast.Raise()]:
                return not self._does_the_work(branch)
            case [ast.Continue() | ast.Return(None | ast.Constant(None | int()))]:
                # A hook that passes over the tensors of other devices is part of the program.
                return not self._does_the_work(branch) and not _asks_a_tensor(test)
            case [ast.Expr(ast.Call(function))]:
                return bool(_EXITS.fullmatch(self._names.path(function))) and not self._does_the_work(branch)
        return False

    def _does_the_work(self, branch: Sequence[ast.stmt]) -> bool:
        """Says whether it compiles, or runs tests. Moving a compiled model to the GPU does neither."""
        calls = (node for statement in branch for node in ast.walk(statement) if isinstance(node, ast.Call))
        return any(
            self._names.path(call.func).endswith(("run_tests", "unittest.main"))
            or (getattr(call.func, "attr", "") not in ("cuda", "to") and self._names.reaches_site(call.func))
            for call in calls
        )


def _asks_a_tensor(test: ast.expr) -> bool:
    attributes = (node for node in ast.walk(test) if isinstance(node, ast.Attribute))
    asked = (node.value for node in attributes if node.attr in ("device", "is_cuda"))
    return any(getattr(owner, "id", "") not in ("self", "args") for owner in asked)
