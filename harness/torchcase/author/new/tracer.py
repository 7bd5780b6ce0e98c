"""Follows a script's statements and turns them into steps.

Helpers that compile are inlined, and loops over backends unrolled. The program's own code is never entered.
"""

import ast
import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from torchcase.author.new import torch_api
from torchcase.author.new.blocks import Script
from torchcase.author.new.captures import Captures
from torchcase.author.new.inlining import entry_points, inlined
from torchcase.author.new.knowledge import MAX_UNROLLED
from torchcase.author.new.notes import Unconvertible
from torchcase.author.new.recorder import TraceRecorder
from torchcase.author.new.steps import MARK, Guard, Trace, exception_name, guard_of, name_of
from torchcase.author.scopes import (
    Comprehension,
    N,
    bound_names,
    calls_in,
    mentioned,
    method_name,
    renamed,
    root_name,
)

_MAX_DEPTH = 10
_Exit = ast.Return | ast.Break | ast.Continue | None


def trace(script: Script) -> Trace:
    recorder = TraceRecorder([statement for block in script.blocks for statement in block])
    tracer = _Tracer(recorder)
    for block in script.blocks:
        imports_torch = any(isinstance(line, ast.Import) and "torch" in bound_names(line) for line in block)
        recorder.session += imports_torch and any(capture.calls for capture in recorder.captures)
        calls_before = sum(len(capture.calls) for capture in recorder.captures)
        for statement in block:
            tracer.run([statement])
        if sum(len(capture.calls) for capture in recorder.captures) == calls_before:
            tracer.run(list(entry_points(block, script, recorder)))
    return recorder.trace()


class _Tracer:
    def __init__(self, recorder: TraceRecorder) -> None:
        self._recorder = recorder
        self._known = recorder.known
        self._captures = Captures(recorder)
        self._in_kept_loop = False

    def run(self, statements: Sequence[ast.stmt]) -> _Exit:
        for statement in statements:
            self._recorder.line = getattr(statement, "lineno", 0) or self._recorder.line
            if leaving := self._statement(statement):
                return leaving
        return None

    def _statement(self, node: ast.stmt) -> _Exit:
        recorder = self._recorder
        match node:
            case ast.FunctionDef() | ast.ClassDef():
                self._define(node)
            case ast.Assign(targets, value):
                value = self._value(value)
                for target in targets:
                    self._assign(target, value, node if len(targets) == 1 else None)
                    value = name_of(target.id) if isinstance(target, ast.Name) else value
            case ast.AnnAssign(target, _, value) if value:
                self._assign(target, self._value(value), None)
            case ast.Expr() | ast.AugAssign() | ast.Assert():
                step = recorder.emit(self._with_values(node))
                self._known.follow_change(step.node, is_certain=not step.within)
            case ast.Return(value):
                return ast.Return(self._value(value) if value else ast.Constant(None))
            case ast.Break() | ast.Continue():
                if self._in_kept_loop:
                    recorder.emit(node)
                return node
            case ast.If():
                return self._branch(node)
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.With():
                with self._entered(node.items):
                    return self.run(node.body)
            case ast.Try() if recorder.drives(node) or any(map(self._is_own, calls_in(node))):
                return self._attempt(node)
            case ast.Import(names) | ast.ImportFrom(names=names):
                recorder.imports.learn(node)
                for alias in names:
                    single = copy.copy(node)
                    single.names = [alias]
                    recorder.emit(single)
            case ast.Raise(ast.Call() as exception):
                # `raise SystemExit(main())`
                self._value(exception)
            case ast.Global() | ast.Nonlocal() | ast.Pass() | ast.AnnAssign() | ast.Raise() | ast.Delete():
                pass
            case _:
                recorder.emit(node)
        return None

    def _define(self, node: ast.FunctionDef | ast.ClassDef) -> None:
        node = copy.deepcopy(node)
        methods = [item for item in node.body if isinstance(item, ast.FunctionDef)]
        for method in methods if isinstance(node, ast.ClassDef) else ():
            if (options := self._take_compiler(method)) is not None:
                self._captures.decorated_methods[id(node), method.name] = options
        options = self._take_compiler(node) if isinstance(node, ast.FunctionDef) else None
        self._recorder.emit(node)
        self._known.record(name_of(node.name), node)
        if options is not None:
            self._known.record(name_of(node.name), self._captures.compile(name_of(node.name), options))

    def _take_compiler(self, function: ast.FunctionDef) -> dict[str, ast.expr] | None:
        for position, decorator in enumerate(function.decorator_list):
            if (options := self._captures.compiler_options(decorator)) is not None:
                del function.decorator_list[position]
                if position:
                    self._recorder.note("the decorator above torch.compile is now compiled with the function")
                return options
        return None

    def _assign(self, target: ast.expr, value: ast.expr, written: ast.Assign | None) -> None:
        recorder = self._recorder
        if isinstance(target, ast.Tuple | ast.List):
            items = self._known.elements(value)
            separable = (
                items and len(items) == len(target.elts) and not mentioned(value) & bound_names(target)
            )
            if items and separable and not any(isinstance(part, ast.Starred) for part in target.elts):
                for part, item in zip(target.elts, items, strict=True):
                    self._assign(part, item, None)
                return
        form = self._known.form(value)
        is_path = isinstance(target, ast.Attribute | ast.Subscript)
        if not (is_path and recorder.handle_of(value)):
            stored = self._with_values(target) if is_path else target
            statement = ast.Assign([stored], value, lineno=0)
            recorder.emit(ast.copy_location(statement, written) if written else statement)
        if is_path:
            self._known.forget_contents(target)
        if not isinstance(target, ast.Tuple | ast.List):
            is_alias = isinstance(value, ast.Name) and value.id not in bound_names(target)
            self._known.record(target, value if is_alias else form)

    def _branch(self, node: ast.If) -> _Exit:
        recorder = self._recorder
        if (truth := self._known.truth(node.test)) is not None:
            return self.run(node.body if truth else node.orelse)
        if not recorder.drives(node):
            leaves = any(isinstance(inner, ast.Break | ast.Continue) for inner in ast.walk(node))
            if self._in_kept_loop or not leaves:
                recorder.emit(self._with_values(node, only="test"))
            return None
        test = self._value(node.test)
        branches = ((test, node.body), (ast.UnaryOp(ast.Not(), test), node.orelse))
        for _, body in branches:
            if recorder.drives(ast.Module(body, []), only_capturing=True):
                recorder.note("cannot tell which branch runs, so took the one that compiles or exports")
                return self.run(body)
        for condition, body in branches:
            with recorder.inside(ast.If(condition, [], [])):
                self.run(body)
        recorder.forget_what_varies(node)
        return None

    def _loop(self, node: ast.For | ast.While) -> _Exit:
        recorder = self._recorder
        if isinstance(node, ast.For):
            source = self._value(node.iter)
            items = self._known.elements(source)
            if items is not None and self._must_unroll(node, items):
                return self._unroll(node, items)
            recorder.forget_what_varies(node)
            header: ast.stmt = ast.For(node.target, source, [], [], lineno=0)
        else:
            recorder.forget_what_varies(node)
            header = ast.While(node.test, [], [])
        with recorder.inside(header), self._looping(kept=True):
            self.run(node.body)
        recorder.forget_what_varies(node)
        return self.run(node.orelse)

    def _must_unroll(self, node: ast.For, items: Sequence[ast.expr]) -> bool:
        recorder = self._recorder
        if any(recorder.drives(item) or self._device(item) for item in items):
            return True
        # `torch.compile(f)(x)` makes the same program in every turn, unless the loop changes `f`.
        body = copy.deepcopy(ast.Module(node.body, []))
        for call in calls_in(body):
            same = all(isinstance(value, ast.Name) for value in call.args) and not mentioned(
                call
            ) & bound_names(node)
            if recorder.path(call.func) in torch_api.COMPILE and call.args and same:
                call.func = ast.Constant(None)
        return recorder.drives(body, only_capturing=True)

    def _unroll(self, node: ast.For, items: list[ast.expr]) -> _Exit:
        if len(items) > MAX_UNROLLED:
            self._recorder.note(f"only the first {MAX_UNROLLED} turns of this loop are followed")
        devices = [self._device(item) for item in items]
        if all(devices) and "cuda" in devices:
            # The case's `devices` does what this loop did.
            items = [items[devices.index("cuda")]]
        for item in items[:MAX_UNROLLED]:
            self._recorder.line = node.lineno
            self._assign(node.target, item, None)
            with self._looping(kept=False):
                leaving = self.run(node.body)
            if isinstance(leaving, ast.Return | ast.Break):
                return leaving if isinstance(leaving, ast.Return) else None
        return self.run(node.orelse)

    def _device(self, node: ast.expr) -> str | None:
        form = self._known.form(node)
        if isinstance(form, ast.Call) and form.args and self._recorder.path(form.func) == "torch.device":
            form = form.args[0]
        name = str(form.value).partition(":")[0] if isinstance(form, ast.Constant) else None
        return name if name in ("cpu", "cuda", "mps", "xpu") else None

    @contextmanager
    def _looping(self, kept: bool) -> Iterator[None]:
        outer, self._in_kept_loop = self._in_kept_loop, kept
        yield
        self._in_kept_loop = outer

    def _attempt(self, node: ast.Try) -> _Exit:
        with ExitStack() as stack:
            if node.handlers:
                stack.enter_context(self._recorder.guarded(guard_of(node.handlers[0])))
            leaving = self.run(node.body)
        leaving = leaving or self.run(node.orelse)
        return self.run(node.finalbody) or leaving

    @contextmanager
    def _entered(self, items: Sequence[ast.withitem]) -> Iterator[None]:
        recorder = self._recorder
        with ExitStack() as stack:
            for item in items:
                manager = self._value(item.context_expr)
                call = manager if isinstance(manager, ast.Call) else None
                path = recorder.path(call.func if call else manager).replace(MARK, ".")
                if call and (".assertRaises" in path or path in ("pytest.raises", "contextlib.suppress")):
                    guard = Guard(exception_name(torch_api.argument(call, 0)), demands=True)
                    stack.enter_context(recorder.guarded(guard))
                elif not (torch_api.only_reports(path) or path.startswith("self.")):
                    header = ast.With([ast.withitem(manager, item.optional_vars)], [], lineno=0)
                    stack.enter_context(recorder.inside(header))
            yield

    def _value(self, node: ast.expr) -> ast.expr:
        """What is left of an expression once the compiling and the compiled calls in it are steps."""
        recorder = self._recorder
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Load):
            if recorder.handle_of(node) and isinstance(form := self._known.form(node), ast.Name):
                return form
            if isinstance(node, ast.Name):
                form = self._known.form(node)
                if MARK in node.id and isinstance(form, ast.Constant):
                    return ast.Constant(form.value)
                return ast.copy_location(name_of(self._known.original_name(node.id)), node)
        if isinstance(node, ast.IfExp):
            truth = self._known.truth(node.test)
            if truth is None and any(recorder.drives(arm, True) for arm in (node.body, node.orelse)):
                truth = recorder.drives(node.body, only_capturing=True)
            if truth is not None:
                return self._value(node.body if truth else node.orelse)
        if isinstance(node, Comprehension):
            return self._comprehension(node) if recorder.drives(node) else node
        if isinstance(node, ast.Lambda):
            return node
        line = recorder.line
        node = self._with_values(node)
        recorder.line = line
        if isinstance(node, ast.Attribute) and node.attr == "graph_module":
            owner = self._known.form(node.value)
            return owner.elts[0] if isinstance(owner, ast.Tuple) and owner.elts else node
        return self._call(node) if isinstance(node, ast.Call) else node

    def _with_values(self, node: N, only: str = "") -> N:
        node = copy.copy(node)
        for field, content in ast.iter_fields(node):
            if only in ("", field):
                parts = [self._part(part) for part in (content if isinstance(content, list) else [content])]
                setattr(node, field, parts if isinstance(content, list) else parts[0])
        return node

    def _part(self, part: object) -> object:
        if isinstance(part, ast.expr):
            return self._value(part)
        return self._with_values(part) if isinstance(part, ast.keyword) else part

    def _call(self, call: ast.Call) -> ast.expr:
        recorder = self._recorder
        call.args = [item for argument in call.args for item in self._spread(argument)]
        if method_name(call) == "parse_args" and not call.args:
            # A case has no command line, so the script's defaults hold.
            call.args = [ast.List([], ast.Load())]
        if (value := self._captures.interpret(call)) is not None:
            return value
        helper = self._known.form(call.func)
        if not (isinstance(helper, ast.FunctionDef | ast.Lambda) and recorder.drives(call)):
            return call
        if len(recorder.callers) >= _MAX_DEPTH:
            raise Unconvertible(recorder.line, "cannot follow helpers that call each other so deeply")
        line, outer = recorder.line, recorder.callers
        recorder.callers = (*outer, line)
        with self._looping(kept=False):
            leaving = self.run(inlined(helper, call, recorder))
        recorder.line, recorder.callers = line, outer
        return leaving.value if isinstance(leaving, ast.Return) and leaving.value else ast.Constant(None)

    def _spread(self, argument: ast.expr) -> list[ast.expr]:
        """A helper's `*args`, as its caller wrote them."""
        if isinstance(argument, ast.Starred) and MARK in (root_name(argument) or ""):
            items = self._known.elements(argument.value)
            return [argument] if items is None else items
        return [argument]

    def _comprehension(self, node: Comprehension) -> ast.expr:
        """Runs it as the loop that it stands for. What it builds is known only if that loop is unrolled."""
        recorder = self._recorder
        own = {name: recorder.fresh(name) for loop in node.generators for name in bound_names(loop.target)}
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        item = recorder.fresh("item")
        element = renamed(ast.Tuple(parts, ast.Load()), own)
        body: ast.stmt = ast.Assign([ast.Name(item, ast.Store())], element, lineno=0)
        for position, loop in reversed(list(enumerate(node.generators))):
            for test in reversed(loop.ifs):
                body = ast.If(renamed(test, own), [body], [])
            source = renamed(loop.iter, own) if position else loop.iter
            body = ast.For(renamed(loop.target, own), source, [body], [], lineno=recorder.line)
        first = len(recorder.steps)
        self.run([body])
        made = [step for step in recorder.steps[first:] if item in step.binds]
        rows = [step.value.elts for step in made if isinstance(step.value, ast.Tuple)]
        if any(mentioned(part) & {*own.values()} for row in rows for part in row[-1:]):
            rows = []
        if not rows or any(step.within != recorder.within for step in made):
            return recorder.product("items")
        if isinstance(node, ast.DictComp):
            return ast.Dict([row[0] for row in rows], [row[1] for row in rows])
        return ast.List([row[0] for row in rows], ast.Load())

    def _is_own(self, call: ast.Call) -> bool:
        return any(root_name(call) in step.binds and not _imports(step.node) for step in self._recorder.steps)


def _imports(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)
