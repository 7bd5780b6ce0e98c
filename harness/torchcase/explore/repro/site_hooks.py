"""Writes the hooks that stand before a script case's source, or a test's run, and stop it at the finding.

The hooks themselves are quoted from `worker/run/sites/standalone.py`, for those of `worker/entry_points.py`
that the program names. Where two values are compared, the script runs itself once for each side. Both sides
make the earlier calls alike, so the call in question starts from the same values, and an assert about the
compiler does not end the eager side.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchcase.case.declaration import release
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.quoting import quoted_function
from torchcase.explore.repro import snippets
from torchcase.explore.repro.snippets import indent
from torchcase.modes.mode import literal
from torchcase.worker import entry_points
from torchcase.worker.protocol.scripts import MAX_AT_A_SITE
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import Cell

# The exit status of a script that ended before it could compare anything.
NOT_REACHED = 86
# The checks that look at an exported program itself, and need no call of it.
OF_THE_EXPORTED = ("names", "ties")
_STANDALONE = "../run/sites/standalone.py"
_TWO_SIDES = """\
side = os.environ.get("REPRO_SIDE")
if side is None:
    # Each side runs in a process of its own, so that both start from the same state.
    seen = []
    for side in ("eager", "{side}"):
        with tempfile.TemporaryDirectory() as folder:
            variables = {{**os.environ, "REPRO_SIDE": side, "REPRO_SEEN": folder}}
            subprocess.run([sys.executable, __file__], env=variables)
            seen.append([pickle.loads(file.read_bytes()) for file in sorted(pathlib.Path(folder).iterdir())])
        if not seen[-1]:
            print(f"The {{side}} side ended before it had the value.", file=sys.stderr)
            sys.exit({not_reached})
    for eager, {side} in zip(*seen):
        {comparison}
    sys.exit()

def keep(seen):
    pathlib.Path(os.environ["REPRO_SEEN"], f"{{len(outputs):09}}").write_bytes(pickle.dumps(seen))
"""


@dataclass(frozen=True)
class Hooks:
    """The text that goes around the program. Each part is empty if the finding needs none."""

    # Defines `hook_sites()` and calls it.
    start: str = ""
    # The statement to run once a test is collected, and the one to run once the program has ended.
    collected: str = ""
    end: str = ""


class HookWriter:
    """Chooses where a finding can be seen (at a call, in a variable, at an export) and writes those hooks."""

    def __init__(
        self, context: ProbeContext, probe: Probe, source: str, cell: Cell, has_targets: bool
    ) -> None:
        """Takes the program's `source` only to see which entry points it names."""
        self._context, self._probe, self._source = context, probe, source
        self._release = release(cell.torch).release
        self._finding, self._mode = context.finding, context.mode
        self._others = [one for one in cell.findings if one is not context.finding]
        # The finding is in a variable, after a backward pass or at the end, and not in a call.
        self._is_in_variable = bool(self._finding.line) or (not self._finding.call and probe.makes_calls)
        self._has_target = has_targets and (bool(self._mode.recipe.backend) or self._mode.traces)

    def hooks(self, uses_own_verdict: bool) -> Hooks:
        """Writes them. With `uses_own_verdict`, they only set the mode, and the program fails by itself."""
        finding, probe = self._finding, self._probe
        ends_the_run = finding.during == "script" or finding.check in ("crash", "timeout", "memory")
        if uses_own_verdict or ends_the_run:
            return self._as_hooks([*self._mode_only(), *probe.setup])
        if finding.check == "graphs":
            return self._as_hooks([*self._mode_only(), *probe.setup], [*probe.after])
        is_outside_calls = finding.line or not finding.call
        if finding.check == "raises" and is_outside_calls and (steps := self._failing_steps()):
            return self._as_hooks([*self._mode_only(), *steps])
        if (finding.check in OF_THE_EXPORTED or not probe.makes_calls) and not self._mode.traces:
            return self._as_hooks(self._at_export())
        if self._is_in_variable:
            return self._at_variable()
        return self._at_call()

    def _as_hooks(self, body: Sequence[str], ending: Sequence[str] = ()) -> Hooks:
        """Puts the lines in a function, apart from the program's globals, with the definitions they use."""
        collected = [f"compile_target({self._finding.site!r})"] if self._has_target else []
        later = {name: lines for name, lines in (("collected", collected), ("end", ending)) if lines}
        lines = list(body)
        for name, statements in later.items():
            lines += ["", f"def {name}():", *indent(statements)]
        if not lines:
            return Hooks()
        names = ", ".join(later)
        lines = [*_definitions_for(lines), *lines, *(["", f"return {names}"] if later else [])]
        function = ["def hook_sites():", *indent([*snippets.imports_for(lines), "", *lines])]
        binding = ", ".join(f"repro_{name}" for name in later) + " = " if later else ""
        start = "\n".join(function).rstrip() + f"\n\n\n{binding}hook_sites()"
        return Hooks(start, **{name: f"repro_{name}()" for name in later})

    def _at_call(self) -> Hooks:
        number = self._finding.call or 1
        # A finding's number counts only the calls that were recorded. Where those were a sample, it says
        # only where the search starts.
        is_exact = number <= MAX_AT_A_SITE and not self._has_target
        first = 1 if self._has_target else number
        eager = [f'side == "eager" and number >= {first}'] if self._probe.seen else []
        if faulty := self._other_faulty_calls(first):
            eager.append(f"number in {faulty}")
        rules = (" or ".join(eager) or "False", f"number {'==' if is_exact else '>='} {first}")
        body = [*self._two_sides(), *self._definitions(), *self._look(is_exact), *self._counting(*rules)]
        has_exports = any(kind.startswith("export") for kind, _ in self._named_entry_points())
        ending = ["call_unused_exports()"] if has_exports and not self._mode.traces else []
        return self._as_hooks(body, ending)

    def _other_faulty_calls(self, before: int) -> list[int]:
        """Returns the earlier calls that have findings of their own, which could end the program."""
        numbers = {one.call for one in self._others if not one.line}
        further = (place for one in self._others for place in one.also_in if place.startswith("call "))
        numbers |= {int(place.removeprefix("call ")) for place in further}
        return sorted(number for number in numbers if 0 < number < before)

    def _at_variable(self) -> Hooks:
        finding = self._finding
        if re.search(r"\(" if finding.line else "[:(]", finding.place):
            raise UserError(f"a script cannot reach {finding.place}. Bind it to a global, and run again.")
        body = [*self._two_sides(), *self._definitions(), *self._counting('side == "eager"', "False")]
        if not finding.line:
            return self._as_hooks(body, [f"keep({self._probe.seen})", "os._exit(0)"])
        # A place such as `main:x` is a variable of a function that is still running.
        frames = "traceback.walk_stack(sys._getframe())"
        variable = rf"next(f.f_locals for f, _ in {frames} if f.f_code.co_name == '\1')['\2']"
        seen = re.sub(r"pkgutil\.resolve_name\('(\w+):(\w+)'\)", variable, self._probe.seen)
        backward = [
            "def backward(*args, real=torch.autograd.backward, **kwargs):",
            "    real(*args, **kwargs)",
            f"    if len(outputs) >= {finding.call}:",
            f"        keep({seen})",
            "        os._exit(0)",
            "",
            "torch.autograd.backward = backward",
        ]
        return self._as_hooks([*body, "", *backward])

    def _at_export(self) -> list[str]:
        probe, kinds = self._probe, ["export"]
        if self._finding.check in OF_THE_EXPORTED:
            kinds += ["decompositions", "load", "unflatten"]
        lines = [
            *probe.setup,
            "exported = real(model, *args, **kwargs)",
            "program = exported if isinstance(exported, torch.nn.Module) else exported.module()",
        ]
        paths = (path for kind in kinds for path in self._named_paths(kind))
        return [
            "def on_export(real, model, *args, **kwargs):",
            *indent([*lines, *probe.after, "return exported"]),
            "",
            *(_hook(path, "functools.partial(fatal, on_export)") for path in paths),
        ]

    def _failing_steps(self) -> list[str]:
        """Returns the hooks for an exception outside a call, on the functions of the stage that raised it."""
        stage = self._finding.during
        if stage == "backward":
            return [
                "real = torch.autograd.backward",
                "torch.autograd.backward = functools.partial(fatal, real)",
            ]
        return [_hook(path, "fatal") for kind, path in self._named_entry_points() if kind.startswith(stage)]

    def _named_entry_points(self) -> Iterator[tuple[str, str]]:
        """Yields the kind and the path of each entry point that the program may use."""
        # Any module that it imports may compile. An exported program that it never calls is called for it.
        words = {"compile", "torch", "ExportedProgram", *re.findall(r"\w+", self._source)}
        words |= {"module", "__call__"} if "export" in words else set()
        for kind in entry_points.KINDS:
            for path in entry_points.paths(kind, self._release):
                if words.issuperset(re.findall(r"\w+", path)):
                    yield kind, path

    def _named_paths(self, kind: str) -> list[str]:
        return [path for other, path in self._named_entry_points() if other == kind]

    def _mode_only(self) -> list[str]:
        """Returns the lines that give each site the mode's backend, and look at no call."""
        if self._has_target:
            # Its wrapper tells the outermost call from those inside by the counting hooks' variables.
            return self._counting("False", "False")
        if not self._mode.recipe.backend:
            return []
        handler = ["def on_compile(real, model=None, **options):", f"    return {self._compiled()}", ""]
        return [*handler, _hook("torch:compile", "on_compile")]

    def _counting(self, is_eager: str, is_looked_at: str) -> list[str]:
        """Returns the lines that number the calls. Each argument is a condition on `number`."""
        hooked = [(path, f"on_{kind}") for kind, path in self._named_entry_points() if has_handler(kind)]
        # An export mode leaves the sites uncompiled, and exports in `look`.
        compiled = "torch._dynamo.disable(model)" if self._mode.traces else self._compiled()
        return [
            *("def is_eager(number):", f"    return {is_eager}", ""),
            *("def is_looked_at(number):", f"    return {is_looked_at}", ""),
            *("def compile_in_mode(real, model, options):", f"    return {compiled}", ""),
            "outputs, running, exports, called = [], [], [], []",
            *(_hook(path, handler) for path, handler in hooked),
        ]

    def _compiled(self) -> str:
        recipe = self._mode.recipe_with(self._context.header.compile)
        if not recipe.backend:
            return "real(model, **options)"
        kept = f"{{key: options[key] for key in options if key not in {recipe.rejected_keywords!r}}}"
        forced = literal({**recipe.keywords, "backend": recipe.backend})
        return f"real(model, **{kept if recipe.rejected_keywords else 'options'} | {forced})"

    def _two_sides(self) -> list[str]:
        side = self._mode.side
        if not self._probe.seen:
            return [f'side = "{side}"', ""]
        comparison = snippets.comparison(self._probe, "eager", side, side)
        return _TWO_SIDES.format(side=side, comparison=comparison, not_reached=NOT_REACHED).split("\n")

    def _definitions(self) -> list[str]:
        needs_loss = self._probe.backward and not self._finding.line
        return [*(snippets.default_loss_definitions() if needs_loss else ()), *self._probe.setup]

    def _look(self, is_last: bool) -> list[str]:
        """Returns the function that makes the call in question, and probes it."""
        probe, backward = self._probe, snippets.default_backward("output")
        lines = self._exporting() if self._mode.traces else []
        if probe.makes_calls:
            lines += snippets.call_lines(self._context, probe, "*args, **kwargs", backward, probe.catches)
        lines += [*probe.after, *([f"keep({probe.seen})"] if probe.seen else [])]
        lines.append("return output" if probe.makes_calls and not is_last else "os._exit(0)")
        return ["def look(model, program, /, *args, **kwargs):", *indent(lines), ""]

    def _exporting(self) -> list[str]:
        imports, steps = snippets.mode_steps(self._context, self._release)
        start = "module, dynamic_shapes = model if isinstance(model, torch.nn.Module) else module, None"
        return [
            *imports,
            'if side != "eager":',
            *indent([*snippets.wrapper_lines("*args, **kwargs"), start, *steps]),
        ]


def _hook(path: str, handler: str) -> str:
    owner, _, name = path.replace(":", ".").rpartition(".")
    return f'hook("{owner}", "{name}", {handler})'


def has_handler(kind: str) -> bool:
    """Says whether `standalone.py` handles this kind of entry point."""
    return bool(quoted_function(_STANDALONE, f"on_{kind}"))


def _definitions_for(lines: list[str]) -> list[str]:
    """Returns the lines that define the functions of `standalone.py` that these lines use."""
    tree = ast.parse("\n".join(lines))
    own = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    used = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - own)
    text = "".join(f"{line}\n" for name in used for line in quoted_function(_STANDALONE, name))
    return "".join(dict.fromkeys(re.split(r"(?m)^(?=def )", text))).splitlines()
