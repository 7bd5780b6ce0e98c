"""Recognises calls that compile or export a program, and calls of the result."""

import ast
import re
from collections.abc import Mapping

from torchcase.author.new import torch_api
from torchcase.author.new.knowledge import Form, Unknown
from torchcase.author.new.notes import Remark
from torchcase.author.new.recorder import Handle, TraceRecorder, compiles_in_place
from torchcase.author.new.steps import Capture, assignment, name_of
from torchcase.author.new.torch_api import argument
from torchcase.author.scopes import method_name, own_nodes, parameters
from torchcase.author.syntax import RETURNS_SELF, bare_module
from torchcase.case.toml_text import toml_value

OWN_BACKEND = "reported"
_COUNTING_BACKENDS = {
    "CompileCounter": "eager",
    "EagerAndRecordGraphs": "eager",
    "AotEagerAndRecordGraphs": "aot_eager",
    "InductorAndRecordGraphs": "inductor",
}
_EXPORT_KEYWORDS = ("mod", "f", "args", "kwargs", "dynamic_shapes", "strict")


class Captures:
    def __init__(self, recorder: TraceRecorder) -> None:
        self._recorder = recorder
        self._known = recorder.known
        self._put_away: dict[str, Handle] = {}
        # By class and method: the options of a method's own `@torch.compile`.
        self.decorated_methods: dict[tuple[int, str], Mapping[str, ast.expr]] = {}
        self._bound_methods: dict[tuple[Form, str], ast.expr] = {}

    def interpret(self, call: ast.Call) -> ast.expr | None:
        """What stands for the call's value, or None if it is an ordinary call."""
        recorder = self._recorder
        path, first = recorder.path(call.func), argument(call, 0, "model", "mod", "ep", "exported_program")
        if (
            (options := self.compiler_options(call.func)) is not None
            and first
            and path not in torch_api.OPTIMIZE
        ):
            return self.compile(first, {**options, **self._keywords(call)})
        if path in (*torch_api.EXPORT, torch_api.EXPORT_AND_AOTI) and first:
            return self._export(call, first, ".aoti" if path == torch_api.EXPORT_AND_AOTI else "")
        tracing = self._known.form(call.func)
        if isinstance(tracing, ast.Call) and recorder.path(tracing.func) == torch_api.DYNAMO_EXPORT:
            return self._dynamo_export(tracing, call)
        if path == torch_api.DYNAMO_EXPORT and len(call.args) > 1:
            return self._dynamo_export(call, ast.Call(call.func, call.args[1:], []))
        if path in torch_api.ENDINGS and first and (handle := recorder.handle_of(first)):
            return self._end(handle, torch_api.ENDINGS[path])
        if path in torch_api.LOADERS and (handle := self._put_away.get(torch_api.LOADERS[path])):
            return recorder.product("loaded", handle)
        if path.endswith(".run_and_get_code") and first and (handle := recorder.handle_of(first)):
            output = self._run(handle, ast.Call(first, call.args[1:], call.keywords))
            return ast.Tuple([output, recorder.product("code")], ast.Load())
        return self._use(call)

    def compiler_options(self, node: ast.expr) -> dict[str, ast.expr] | None:
        """For `torch.compile` and whatever else only awaits the program, as a decorator does."""
        if self._recorder.path(node) in torch_api.COMPILE:
            return {}
        form = self._known.form(node)
        if not isinstance(form, ast.Call):
            return None
        path, keywords = self._recorder.path(form.func), self._keywords(form)
        if path in torch_api.OPTIMIZE:
            keywords = {"fullgraph" if key == "nopython" else key: value for key, value in keywords.items()}
            keywords |= {"fullgraph": ast.Constant(True)} if path.endswith("_assert") else {}
            return keywords | ({"backend": form.args[0]} if form.args else {})
        if path == "functools.partial" and len(form.args) == 1:
            return keywords if self._recorder.path(form.args[0]) in torch_api.COMPILE else None
        return keywords if path in torch_api.COMPILE and not form.args else None

    def compile(self, program: ast.expr, keywords: Mapping[str, ast.expr]) -> ast.expr:
        if "disable" in keywords and self._known.truth(keywords["disable"]):
            return program
        capture = self._capture(program)
        capture.kind, capture.backend = "compile", self._backend(keywords.get("backend"), capture)
        options = {}
        for key in sorted(keywords.keys() - {"backend", "model", "disable"}):
            try:
                value = self._known.constant(keywords[key])
                if isinstance(value, dict):
                    value = {
                        k: v for k, v in value.items() if not re.match(r"trace\.|debug$", str(k))
                    } or None
                if value is not None and (key, value) not in (("fullgraph", False), ("mode", "default")):
                    toml_value(value)
                    options[key] = value
            except (Unknown, TypeError):
                self._block(capture, f"a header cannot hold the option `{key}`, which is not a plain value")
        capture.options = options
        self._recorder.handles[capture.name] = Handle(capture)
        return name_of(capture.name)

    def _capture(self, program: ast.expr) -> Capture:
        recorder = self._recorder
        inner = recorder.handle_of(program)
        capture = Capture(recorder.emit(assignment(recorder.fresh("model"), program)))
        recorder.captures.append(capture)
        for layer in (capture, inner.capture) if inner and not _compiles(inner) else ():
            self._block(layer, "no mode compiles or exports a program that was already exported")
        return capture

    def _backend(self, backend: ast.expr | None, capture: Capture) -> str:
        form = self._known.form(backend or ast.Constant("inductor"))
        if isinstance(form, ast.Call):
            maker = self._recorder.path(form.func).rpartition(".")[2]
            if maker == "CompileCounterWithBackend":
                return self._backend(argument(form, 0, "backend"), capture)
            if maker in _COUNTING_BACKENDS:
                return _COUNTING_BACKENDS[maker]
        try:
            name = self._known.constant(form) or "inductor"
        except Unknown:
            name = None
        if isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name):
            return name
        if isinstance(form, ast.FunctionDef | ast.Lambda) and _returns_the_graph(form):
            return "eager"
        if backend is None or not (isinstance(form, ast.FunctionDef | ast.Lambda | ast.Call)):
            self._block(capture, "cannot tell which backend this is. Write its name here")
            return "inductor"
        register = ast.parse(f"torch._dynamo.register_backend(name={OWN_BACKEND!r})", mode="eval").body
        registration = ast.Call(register.func, [backend], register.keywords)  # type: ignore[attr-defined]
        capture.preparations.append(self._recorder.emit(assignment(self._recorder.fresh("_"), registration)))
        return OWN_BACKEND

    def _export(self, call: ast.Call, program: ast.expr, ending: str) -> ast.expr:
        capture, keywords = self._capture(program), self._keywords(call)
        if "strict" in keywords:
            capture.strict = self._known.truth(keywords["strict"])
        if any(isinstance(item, ast.Starred) for item in call.args):
            self._block(capture, "cannot tell the example inputs from this call. Spell its arguments out")
        for key in sorted(keywords.keys() - {*_EXPORT_KEYWORDS}):
            self._recorder.note(f"export's `{key}` is left out: a case has no setting for it")
        positional, named = (
            argument(call, 1) or keywords.get("args"),
            argument(call, 2) or keywords.get("kwargs"),
        )
        example = ast.Call(program, [], [])
        if isinstance(positional, ast.Tuple | ast.List):
            example.args = positional.elts
        elif positional:
            example.args = [ast.Starred(positional, ast.Load())]
        if named and self._known.truth(named) is not False:
            example.keywords = [ast.keyword(None, named)]
        exported = self._trace_on(capture, example, keywords.get("dynamic_shapes"))
        return self._end(Handle(capture), ending) if ending else exported

    def _dynamo_export(self, tracing: ast.Call, example: ast.Call) -> ast.expr | None:
        if not (program := argument(tracing, 0, "f")):
            return None
        capture = self._capture(program)
        capture.kind = "dynamo export"
        graph = self._trace_on(capture, example, self._keywords(tracing).get("dynamic_shapes"))
        return ast.Tuple([graph, self._recorder.product("guards")], ast.Load())

    def _trace_on(self, capture: Capture, example: ast.Call, shapes: ast.expr | None) -> ast.expr:
        recorder = self._recorder
        if shapes and self._known.truth(shapes) is not False:
            capture.preparations.append(recorder.emit(assignment(recorder.fresh("dynamic_shapes"), shapes)))
        self._run(Handle(capture), example)
        return recorder.product("exported", Handle(capture))

    def _end(self, handle: Handle, ending: str) -> ast.expr:
        if handle.ending not in ("", ending):
            self._block(handle.capture, f"no mode applies {ending[1:]} after {handle.ending[1:]}")
        handle.capture.endings.append(ending)
        self._put_away[ending] = Handle(handle.capture, ending)
        return self._recorder.product("exported", self._put_away[ending])

    def _use(self, call: ast.Call) -> ast.expr | None:
        recorder, method = self._recorder, method_name(call)
        forward = ast.Attribute(call.func, "forward", ast.Load())
        if handle := recorder.handle_of(call.func) or recorder.handle_of(forward) or self._decorated(call):
            if not _compiles(handle):
                handle.capture.endings.append(handle.ending)
            return self._run(handle, call)
        if isinstance(call.func, ast.Attribute):
            owner = call.func.value
            if compiles_in_place(call):
                self._known.record(owner, self.compile(owner, self._keywords(call)))
                return ast.Constant(None)
            if handle := recorder.handle_of(owner):
                if method in ("forward", "__call__"):
                    return self._run(handle, call)
                if method == "run_decompositions":
                    if call.args or call.keywords:
                        self._block(handle.capture, "no mode runs decompositions from a table of its own")
                    return self._end(handle, ".decomposed")
                if method in ("load_state_dict", *RETURNS_SELF) and not _compiles(handle):
                    recorder.note(f"left out: no mode calls `{method}` on an exported program")
                if method in ("module", *RETURNS_SELF):
                    recorder.emit(ast.Expr(call))
                    return owner
        self._note_escapes(call)
        return None

    def _decorated(self, call: ast.Call) -> Handle | None:
        """The compiled method behind `net(x)` or `net.step(x)`."""
        if not self.decorated_methods:
            return None
        options = [(call.func, "forward"), (call.func, "__call__")]
        options += [(call.func.value, call.func.attr)] if isinstance(call.func, ast.Attribute) else []
        for owner, method in options:
            form = self._known.form(owner)
            made = bare_module(form) if isinstance(form, ast.expr) else None
            kind = self._known.form(made.func) if isinstance(made, ast.Call) else None
            if (keywords := self.decorated_methods.get((id(kind), method))) is not None:
                if (form, method) not in self._bound_methods:
                    self._bound_methods[form, method] = self.compile(call.func, keywords)
                return self._recorder.handle_of(self._bound_methods[form, method])
        return None

    def _run(self, handle: Handle, call: ast.Call) -> ast.expr:
        result = self._recorder.product("output")
        invocation = ast.Call(name_of(handle.capture.name), call.args, call.keywords)
        handle.capture.calls.append(self._recorder.emit(assignment(result.id, invocation), "call"))
        return result

    def _note_escapes(self, call: ast.Call) -> None:
        path = self._recorder.path(call.func)
        helper = isinstance(self._known.form(call.func), ast.FunctionDef | ast.Lambda)
        if helper or torch_api.never_runs_its_arguments(path, call):
            return
        for value in (*call.args, *(keyword.value for keyword in call.keywords)):
            if handle := self._recorder.handle_of(value):
                kind = "compiled" if _compiles(handle) else "exported"
                text = f"a case cannot hand the {kind} program to `{path or method_name(call)}`"
                handle.capture.escapes.append(Remark(self._recorder.line, text))

    def _keywords(self, call: ast.Call) -> dict[str, ast.expr]:
        try:
            return self._known.keywords(call)
        except Unknown:
            return {keyword.arg or "**": keyword.value for keyword in call.keywords}

    def _block(self, capture: Capture, text: str) -> None:
        capture.obstacles.append(Remark(self._recorder.line, text))


def _compiles(handle: Handle) -> bool:
    return handle.capture.compiles


def _returns_the_graph(backend: ast.FunctionDef | ast.Lambda) -> bool:
    """A backend that only prints or counts is the `eager` backend."""
    graph = next(iter(parameters(backend)), "")
    body = backend.body if isinstance(backend.body, list) else [ast.Return(backend.body)]
    nodes = [node for statement in body for node in own_nodes(statement)]
    returned = {ast.unparse(node.value) for node in nodes if isinstance(node, ast.Return) and node.value}
    called = (ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call))
    harmless = all(re.search(r"print|\.append$|^len$", name) for name in called)
    return harmless and returned in ({graph}, {f"{graph}.forward"})
