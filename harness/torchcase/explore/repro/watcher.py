"""For a script case: the lines that stand before and after its source, and stop it at the finding."""

import re
import textwrap

from torchcase.checks.base.probe import Probe, Subject
from torchcase.checks.base.quoting import quoted_function
from torchcase.explore.repro.driver import FIND_TENSORS, imports_for
from torchcase.modes.mode import literal
from torchcase_reports.errors import UserError

_TWO_SIDES = """\
side = os.environ.get("REPRO_SIDE")
if side is None:
    # Each side runs in a process of its own, so that both start from the same state.
    seen = {{}}
    for side in ("eager", "{side}"):
        with tempfile.TemporaryDirectory() as folder:
            variables = {{**os.environ, "REPRO_SIDE": side, "REPRO_FILE": f"{{folder}}/seen"}}
            if subprocess.run([sys.executable, __file__], env=variables).returncode:
                sys.exit(1)
            with open(f"{{folder}}/seen", "rb") as file:
                seen[side] = pickle.load(file)
    {comparison}
    sys.exit()

def finish(seen):
    with open(os.environ["REPRO_FILE"], "wb") as file:
        pickle.dump(seen, file)
    os._exit(0)
"""
_FATAL = """\
def fatal(function):  # The script may catch exceptions.
    def run(*args, **kwargs):
        try:
            return function(*args, **kwargs)
        except Exception:
            traceback.print_exc()
            os._exit(1)

    return run
"""
_COUNTING = """\
numbers, outputs, running = itertools.count(1), [], []

def watched(model, program):
    if getattr(model, "__name__", "") == "_call_impl":  # From Module.compile.
        model = model.__self__
    inner = program.forward if isinstance(program, torch.nn.Module) else program

    @functools.wraps(inner)
    def call(*args, **kwargs):
        if running:
            return inner(*args, **kwargs)
        running.append(model)
        try:
            if next(numbers) == {number}:
                fatal(look)(model, program, *args, **kwargs)
            outputs.append(inner(*args, **kwargs))
            return outputs[-1]
        finally:
            running.pop()

    if not isinstance(program, torch.nn.Module):
        return call
    vars(program)["forward"] = call
    return program
"""
_COMPILE = """\
def compile(model=None, real=torch.compile, **options):
    if model is None:
        return functools.partial(compile, **options)
    return {result}

torch.compile = compile
"""
_OPTIMIZE = """\
def optimize(backend="inductor", real=torch._dynamo.optimize, **options):
    if sys._getframe(1).f_globals is not globals():
        return real(backend, **options)
    return compile(backend=backend, fullgraph=options.pop("nopython", False), **options)

torch._dynamo.optimize = optimize
"""
_EXPORT = """\
exports, used = [], []

def export(model, args, kwargs=None, real=torch.export.export, **options):
    exports.append((model, args, kwargs or {{}}, real(model, args, kwargs, **options)))
    return exports[-1][-1]

def last_step(step):
    def run(*args, **kwargs):
        program = step(*args, **kwargs)
        if sys._getframe(1).f_globals["__name__"].startswith("torch"):
            return program
        model = exports[-1][0]
        used.append(id(exports[-1]))
        return watched(model, {program})

    return run

torch.export.export = export
torch.export.ExportedProgram.module = last_step(torch.export.ExportedProgram.module)
"""
_UNCALLED = """\
def at_the_end():
    for entry in [entry for entry in exports if id(entry) not in used]:
        exports.append(entry)
        model, args, kwargs, exported = entry
        exported.module()(*args, **kwargs)
"""
_LAST_STEPS = ("torch.export.unflatten", "torch._inductor.aoti_load_package")
# What an exception outside a call comes from, by its stage.
_STEPS = {
    "compile": "torch.compile",
    "export": "torch.export.export",
    "decompositions": "torch.export.ExportedProgram.run_decompositions",
    "unflatten": "torch.export.unflatten",
    "save": "torch.export.save",
    "load": "torch.export.load",
    "aoti": "torch._inductor.aoti_compile_and_package",
    "onnx": "torch.onnx.export",
    "backward": "torch.autograd.backward",
}


class Watcher:
    def __init__(self, subject: Subject, probe: Probe, source: str, release: tuple[int, ...]) -> None:
        self._subject, self._probe, self._source, self._release = subject, probe, source, release
        self._finding, self._mode = subject.finding, subject.mode
        self._is_held = bool(subject.finding.line) or (not subject.finding.call and probe.makes_calls)
        self._exports = re.search(r"\bexport\(", source) is not None

    def around(self, is_plain: bool) -> tuple[str, str]:
        """With `is_plain`, the script's own verdict shows the finding."""
        finding, probe = self._finding, self._probe
        if is_plain or finding.during == "script" or finding.check in ("crash", "timeout", "memory"):
            return self._wrapped([self._backend_only(), *probe.setup], [])
        if finding.check == "graphs":
            return self._wrapped([self._backend_only(), *probe.setup], [*probe.after])
        if finding.check == "raises" and (finding.line or not finding.call) and finding.during in _STEPS:
            step = _STEPS[finding.during]
            return self._wrapped([self._backend_only(), _FATAL, f"{step} = fatal({step})"], [])
        if not probe.makes_calls and not self._mode.traces:
            return self._wrapped([_FATAL, *self._at_export()], [])
        if self._is_held and re.search(r"\(" if finding.line else "[:(]", finding.place):
            raise UserError(f"a script cannot reach {finding.place}. Bind it to a global, and run again.")
        parts = [self._two_sides(), _FATAL, *self._definitions(), *self._sites()]
        if finding.line:
            return self._wrapped([*parts, *self._after_backward()], [])
        if self._is_held:
            return self._wrapped(parts, [f"finish({probe.seen})"])
        return self._wrapped(
            [*parts, *self._look()], ["at_the_end()"] if self._exports and not self._mode.traces else []
        )

    def _wrapped(self, body: list[str], ending: list[str]) -> tuple[str, str]:
        lines = [line.rstrip() for line in "\n".join(filter(None, body)).splitlines()]
        if not (lines or ending):
            return "", ""
        if ending:
            lines += ["", "def ending():", *(f"    {line}" for line in ending), "", "return ending"]
        lines = [*imports_for(lines), "", *lines]
        start = "def watch_sites():\n" + textwrap.indent("\n".join(lines).strip("\n"), "    ")
        return (
            f"{start}\n\n\n{'repro_ending = ' if ending else ''}watch_sites()",
            "repro_ending()" if ending else "",
        )

    def _backend_only(self) -> str:
        return _COMPILE.format(result=self._compiled()) if self._mode.recipe.backend else ""

    def _compiled(self) -> str:
        recipe = self._mode.recipe_with(self._subject.header.compile)
        if not recipe.backend:
            return "real(model, **options)"
        kept = f"{{key: options[key] for key in options if key not in {recipe.rejected_keywords!r}}}"
        forced = literal({**recipe.keywords, "backend": recipe.backend})
        return f"real(model, **{kept if recipe.rejected_keywords else 'options'} | {forced})"

    def _two_sides(self) -> str:
        side, closeness = self._mode.side, self._probe.closeness
        if not self._probe.seen:
            return f'side = "{side}"\n'
        comparison = (
            f'assert seen["{side}"] == seen["eager"], seen'
            if closeness is None
            else f'torch.testing.assert_close(seen["{side}"], seen["eager"]{closeness})'
        )
        return _TWO_SIDES.format(side=side, comparison=comparison)

    def _definitions(self) -> list[str]:
        loss = (*FIND_TENSORS, *quoted_function("default_loss.py", "weighted_sum"))
        return [
            "\n".join(
                (*(loss if self._probe.backward and not self._finding.line else ()), *self._probe.setup, "")
            )
        ]

    def _sites(self) -> list[str]:
        uncompiled = "torch._dynamo.disable(model)"
        program = (
            uncompiled if self._mode.traces else f'{uncompiled} if side == "eager" else {self._compiled()}'
        )
        parts = [
            _COUNTING.format(number=0 if self._is_held else self._finding.call or 1),
            _COMPILE.format(result=f"watched(model, {program})"),
        ]
        if re.search(r"\boptimize\(", self._source):
            parts.append(_OPTIMIZE)
        if self._exports:
            program = uncompiled if self._mode.traces else f'{uncompiled} if side == "eager" else program'
            steps = (step for step in _LAST_STEPS if step.rpartition(".")[2] in self._source)
            parts += [
                _EXPORT.format(program=program),
                *(f"{step} = last_step({step})" for step in steps),
                "\n" + _UNCALLED,
            ]
        return parts

    def _look(self) -> list[str]:
        probe = self._probe
        call = ["output = program(*args, **kwargs)"]
        if probe.backward:
            value = self._subject.value
            call += [f"{value}.grad = None", f"{value}.retain_grad()"] if self._finding.of_gradient else []
            call.append("weighted_sum(tensors_in(output)).backward()")
        if probe.around:
            call = [f"with {probe.around}:", *(f"    {line}" for line in call)]
        if probe.catches:
            call = [
                "try:",
                *(f"    {line}" for line in call),
                "except Exception as error:",
                "    output = error",
            ]
        lines = [*self._exporting(), *probe.before, *(call if probe.makes_calls else ()), *probe.after]
        lines.append(f"finish({probe.seen})" if probe.seen else "os._exit(0)")
        return [
            "\n".join(("def look(model, program, /, *args, **kwargs):", *(f"    {line}" for line in lines)))
        ]

    def _exporting(self) -> list[str]:
        if not self._mode.traces:
            return []
        steps = [step.source for step in self._mode.recipe.steps if step.applies_to(self._release)]
        lines = [
            "class Wrapper(torch.nn.Module):",
            "    def forward(self, *args, **kwargs):",
            "        return model(*args, **kwargs)",
            "",
            "module, dynamic_shapes = model if isinstance(model, torch.nn.Module) else Wrapper(), None",
            *(
                re.sub(r"^import (torch\.\w+)$", r'__import__("\1")', line)
                for step in steps
                for line in step.splitlines()
            ),
        ]
        return ['if side != "eager":', *(f"    {line}" for line in lines)]

    def _after_backward(self) -> list[str]:
        # A place such as `main:x` is a variable of a function that is still running.
        frames = "traceback.walk_stack(sys._getframe())"
        variable = rf"next(f.f_locals for f, _ in {frames} if f.f_code.co_name == '\1')['\2']"
        seen = re.sub(r"pkgutil\.resolve_name\('(\w+):(\w+)'\)", variable, self._probe.seen)
        return [
            "def backward(*args, real=torch.autograd.backward, **kwargs):",
            "    real(*args, **kwargs)",
            f"    if len(outputs) >= {self._finding.call}:",
            f"        finish({seen})",
            " ",
            "torch.autograd.backward = backward",
        ]

    def _at_export(self) -> list[str]:
        probe = self._probe
        lines = (
            *probe.setup,
            "exported = real(model, *args, **kwargs)",
            "program = exported.module()",
            *probe.after,
        )
        return [
            "def export(model, *args, real=torch.export.export, **kwargs):",
            *(f"    {line}" for line in lines),
            "    return exported",
            " ",
            "torch.export.export = fatal(export)",
        ]
