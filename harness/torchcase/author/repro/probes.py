"""For each check: the few lines that look at what its finding is about, and at nothing else."""

import ast
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from torchcase.author.repro.places import Reading, Speller, first_listed, steps_of
from torchcase.case.declaration import Header, Tolerance
from torchcase.case.header_rules import parse_size
from torchcase.modes.names import uses_inductor
from torchcase_reports.errors import UserError

_NUMBER = r"-?(?:\d[\d.]*(?:e[-+]?\d+)?|inf|nan)"
_TWO_NUMBERS = re.compile(rf"\w+ ({_NUMBER}), \w+ ({_NUMBER})(?: \(|$)")
_LOOSEST = 1e-2
SWITCHES = {
    "grad mode": "torch.is_grad_enabled()",
    "inference mode": "torch.is_inference_mode_enabled()",
    "default dtype": "str(torch.get_default_dtype())",
    "deterministic algorithms": "torch.are_deterministic_algorithms_enabled()",
    "deterministic warn_only": "torch.is_deterministic_algorithms_warn_only_enabled()",
    "anomaly detection": "torch.is_anomaly_enabled()",
    "autocast cache": "torch.is_autocast_cache_enabled()",
    "flash attention": "torch.backends.cuda.flash_sdp_enabled()",
    "math attention": "torch.backends.cuda.math_sdp_enabled()",
    "mkldnn": "torch.backends.mkldnn.enabled",
    "cudnn": "torch.backends.cudnn.enabled",
    "autocast": "str((torch.ones(1, 1) @ torch.ones(1, 1)).dtype), torch.is_autocast_enabled()",
    "autocast nesting": "(torch.autocast_increment_nesting(), torch.autocast_decrement_nesting())[1]",
    "default device": "str(torch.empty(0).device)",
    "forward grad mode": "torch._C._is_fwd_grad_enabled()",
    "torch function": "torch._C._is_torch_function_enabled()",
    "torch function modes": "torch._C._len_torch_function_stack()",
    "dispatch modes": "torch._C._len_torch_dispatch_stack()",
    "included dispatch keys": "str(torch._C._dispatch_tls_local_include_set())",
    "excluded dispatch keys": "str(torch._C._dispatch_tls_local_exclude_set())",
    "functorch transform": "torch._C._functorch.peek_interpreter_stack() is not None",
    "float32 matmul precision": "torch.get_float32_matmul_precision()",
    "random generator": "torch.rand(3).tolist()",
}


@dataclass(frozen=True)
class Probe:
    # Lines before the program is compiled or exported; before each call; and after the last call made.
    setup: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    # An expression to compare between eager and the mode. Empty where the run itself fails.
    seen: str = ""
    # The arguments of assert_close after the two values; None compares them with `==`.
    closeness: str | None = None
    # A `with` item around each call.
    around: str = ""
    makes_calls: bool = True
    backward: bool = False
    # The process may end with status 0, so another must watch it.
    watched: bool = False
    # What the script prints on stderr when it shows the bug.
    evidence: str = "AssertionError"


@dataclass(frozen=True)
class Subject:
    reading: Reading
    header: Header
    mode: str
    speller: Speller
    # On the CPU, with no sign of arrays or of tensors that are not dense.
    is_plain: bool

    @property
    def value(self) -> str:
        absent = bool(re.search(r"has none|nothing", self.reading.what))
        return self.speller.expression(self.reading.place.removeprefix("gradient of "), absent)


def probe_for(subject: Subject) -> Probe:
    return _PROBES[subject.reading.check](subject)


def _agreement(subject: Subject) -> Probe:
    if not subject.reading.place:
        if "`calls` gave" in subject.reading.what:
            return Probe(seen="number")
        return Probe(backward=True, evidence="second time")
    if not subject.reading.place.startswith("gradient of "):
        return _aspect(subject, subject.value)
    aspect = _aspect(subject, f"{subject.value}.grad")
    return Probe(seen=aspect.seen, closeness=aspect.closeness, backward=True)


def _aspect(subject: Subject, value: str) -> Probe:
    """Which side of a value differs is told by how the finding describes eager's."""
    eager = subject.reading.what.removeprefix("eager ")
    if re.match(rf"{_NUMBER}, |\(?{_NUMBER}(?:[-+]{_NUMBER})?j|(True|False), .* elements differ", eager):
        numbers = _TWO_NUMBERS.match(subject.reading.what)
        tensor = _tensor(subject, value)
        if numbers and float(numbers[1]) == float(numbers[2]) == 0:
            return Probe(seen=f"({tensor}.signbit() & ({tensor} == 0))", closeness="")
        return Probe(seen=tensor, closeness=_closeness(subject))
    views = (
        (r"shape \[", "tuple({0}.shape)"),
        (r"strides \(", "[stride for stride, size in zip({0}.stride(), {0}.shape) if size > 1]"),
        (r"layout ", "str({0}.layout)"),
        (r"on \w", "str({0}.device)"),
        (r".*?requires? grad", "{0}.requires_grad, {0}.requires_grad and {0}.is_leaf"),
        (r"(u?int|b?float|complex|q)\w*\d\w*, |bool, ", "str({0}.dtype)"),
        (r"has length", "len({0})"),
        (r"(?!True|False|torch\.[a-z]\w+, )[\w.<>]+, |has none", "type({0}).__name__"),
        (r"has ", "list(map(str, {0} if hasattr({0}, '__iter__') else vars({0})))"),
    )
    view = next((view for pattern, view in views if re.match(pattern, eager)), "repr({0})")
    return Probe(seen=view.format(value))


def _tensor(subject: Subject, value: str) -> str:
    """With no more conversions than this program can need."""
    is_tensor = "elements differ" in subject.reading.what and subject.is_plain
    return f"{value}.detach()" if is_tensor else f"torch.as_tensor({value}).detach().to_dense().cpu()"


def _closeness(subject: Subject) -> str:
    """Tight enough to see this difference, and no tighter, so that rounding passes once it is fixed."""
    declared: Tolerance = subject.header.tolerance
    numbers = _TWO_NUMBERS.match(subject.reading.what)
    margin = _LOOSEST
    if numbers and math.isfinite(gap := abs(float(numbers[1]) - float(numbers[2]))):
        share = gap / (1 + max(abs(float(numbers[1])), abs(float(numbers[2])))) / 4
        exact = not share or all(number.lstrip("-").isdigit() for number in numbers.groups())
        margin = 0 if exact else min(margin, 10 ** math.floor(math.log10(share)))
    rtol, atol = (margin if given is None else given for given in (declared.rtol, declared.atol))
    return f", rtol={rtol:g}, atol={atol:g}, equal_nan=True"


def _aliasing(subject: Subject) -> Probe:
    other = subject.speller.expression(first_listed(subject.reading.what.partition("memory with ")[2]))
    return Probe(seen=" == ".join(f"{side}.untyped_storage().data_ptr()" for side in (subject.value, other)))


def _raises(subject: Subject) -> Probe:
    what = subject.reading.what
    backward = subject.reading.stage == "backward" or " in backward" in what
    if subject.header.expect.raises or (what.startswith("eager raised") and subject.mode != "eager"):
        if subject.mode != "eager":
            return Probe(
                seen='type(output).__name__ if isinstance(output, Exception) else "no exception"',
                backward=backward,
            )
        lines = ("if isinstance(output, Exception):", f"    assert {_is_declared(subject, 'output')}, output")
        return Probe(after=lines, backward=backward)
    raised = re.search(r"raised (\w+)", what)
    return Probe(backward=backward, evidence=raised[1] if raised else "Traceback")


def _is_declared(subject: Subject, error: str) -> str:
    return f"{subject.header.expect.raises!r} in [kind.__name__ for kind in type({error}).__mro__]"


def _stdout(subject: Subject) -> Probe:
    seen = 're.sub(r"(?<=grad_fn=<)[\\w:]+|0x[0-9a-f]+", "...", printed.getvalue())'
    return Probe(before=("printed = io.StringIO()",), around="contextlib.redirect_stdout(printed)", seen=seen)


def _globals(subject: Subject) -> Probe:
    if subject.reading.place not in SWITCHES:
        raise UserError(f"this torchcase cannot read torch's {subject.reading.place!r}. Upgrade it.")
    return Probe(seen=SWITCHES[subject.reading.place])


def _frozen(subject: Subject) -> Probe:
    flag = f"{subject.value}.requires_grad"
    return Probe(
        before=(f"before = {flag}",), after=(f'assert {flag} == before, "the call changed requires_grad"',)
    )


def _names(subject: Subject) -> Probe:
    what = subject.reading.what
    name = re.split(r"[,;] | and \d+ more", re.split(r"lost the constant's name |lost |lacks ", what)[-1])[0]
    if what.startswith("dynamo_flat_name"):
        names = 'list(program.meta.get("dynamo_flat_name_to_original_fqn", {}).values())'
    elif "constant" in what:
        names = '[*exported.state_dict, *getattr(exported, "constants", ())]'
    else:
        names = '[key.replace("_orig_mod.", "") for key in program.state_dict()]'
    lines = (f"names = {names}", f"assert {name!r} in names, names")
    return Probe(after=lines, makes_calls=not subject.mode.startswith("export."))


def _ties(subject: Subject) -> Probe:
    names = re.sub(r" and \d+ more", "", subject.reading.what.partition(" are one tensor")[0]).split(", ")
    tensors = ", ".join(subject.speller.expression(f"model.{name}") for name in names)
    lines = (f"tied = [{tensors}]", 'assert all(tensor is tied[0] for tensor in tied), "the tie came apart"')
    return Probe(after=lines, makes_calls=not subject.mode.startswith("export."))


def _source(subject: Subject) -> Probe:
    shown = f"repr({subject.value})"
    return Probe(
        setup=('torch.set_printoptions(precision=10, profile="full")', f"before = {shown}"),
        after=(f"after = {shown}", 'assert after == before, f"export changed {before} to {after}"'),
        makes_calls=False,
    )


def _crash(subject: Subject) -> Probe:
    exits = "exited with status" in subject.reading.what
    backward = subject.reading.place == "backward"
    return Probe(setup=("faulthandler.enable()",), watched=exits, backward=backward, evidence="")


def _timeout(subject: Subject) -> Probe:
    backend = "inductor" if uses_inductor(subject.mode) else "aot_eager"
    warm_up = (
        "# The limit does not cover starting the compiler.",
        f'torch.compile(lambda x: x + 1, backend="{backend}")(torch.ones(1))',
    )
    limit = f"faulthandler.dump_traceback_later({subject.header.timeout:g}, exit=True)"
    setup = (limit,) if subject.mode == "eager" else (*warm_up, limit)
    return Probe(setup=setup, backward=subject.reading.place == "backward", evidence="Timeout")


def _memory(subject: Subject) -> Probe:
    stated = re.search(r"([\d,]+) MiB", subject.reading.what)
    size = subject.header.memory or f"{stated[1].replace(',', '') if stated else 4096}MiB"
    setup = (
        "def watch():",
        '    unit = 1 if sys.platform == "darwin" else 1024',
        f"    while resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit < {parse_size(size):_}:",
        "        time.sleep(0.01)",
        f"    print({f'The process outgrew {size}.'!r}, file=sys.stderr, flush=True)",
        "    os._exit(1)",
        "",
        "threading.Thread(target=watch, daemon=True).start()",
    )
    backward = subject.reading.place == "backward"
    return Probe(setup=setup, after=("time.sleep(0.1)",), backward=backward, evidence="outgrew")


def _graphs(subject: Subject) -> Probe:
    name = subject.reading.what.partition(" ")[0]
    count = 'torch._dynamo.utils.counters["stats"]["unique_graphs"]'
    lines: tuple[str, ...] = (f"count = {count}",)
    if name == "max_graph_breaks":
        lines = (
            "places = {str(found.user_stack[-1:]) for found in torch._dynamo.utils.graph_break_reasons}",
            'count = len(places) or len(torch._dynamo.utils.counters["graph_break"])',
        )
    noun = "graph breaks" if name == "max_graph_breaks" else "graphs"
    bound = f"{'>=' if name == 'min_graphs' else '<='} {getattr(subject.header, name)}"
    return Probe(after=(*lines, f'assert count {bound}, f"{{count}} {noun}"'))


def _expect(subject: Subject) -> Probe:
    reading, expected = subject.reading, subject.header.expect
    if reading.place == "stdout":
        line = f"assert {expected.stdout!r} in printed.getvalue(), repr(printed.getvalue())"
        return Probe(
            ("printed = io.StringIO()",), after=(line,), around="contextlib.redirect_stdout(printed)"
        )
    if "a call to raise" in reading.what:
        line = f'assert any({_is_declared(subject, "output")} for output in outputs), "nothing raised it"'
        return Probe(after=(line,))
    if not reading.place and expected.outputs is not UNSET:
        return Probe(after=(f"assert len(outputs) == {len(expected.outputs)}, len(outputs)",))
    steps = steps_of(reading.place)
    if "no such key" in reading.what:
        return Probe(after=(f"assert {steps[0][1:]!r} in observe(), observe()",))
    wanted: Any = expected.observe if reading.place.startswith("observe") else expected.output
    if isinstance(expected.outputs, list) and reading.place.startswith("output"):
        wanted = expected.outputs[reading.call - 1]
    for step in steps:
        key = step[1:] if step.startswith(".") else ast.literal_eval(step[1:-1])
        wanted = wanted[str(key) if isinstance(wanted, dict) else key]
    return Probe(after=(f"found = {subject.value}", *_is_equal(subject, wanted)))


def _is_equal(subject: Subject, wanted: object) -> tuple[str, ...]:
    what = subject.reading.what
    if what.startswith("expected shape") or _TWO_NUMBERS.match(what):
        literal = re.sub(r"\b(inf|nan)\b", r'float("\1")', repr(wanted))
        return (
            "found = torch.as_tensor(found).detach().cpu().double().squeeze()",
            f'expected = torch.tensor({literal}, dtype=torch.float64, device="cpu").squeeze()',
            f"torch.testing.assert_close(found, expected{_closeness(subject)})",
        )
    if isinstance(wanted, dict):
        return (f"assert sorted(map(str, found)) == {sorted(wanted)!r}, found",)
    if isinstance(wanted, list):
        return (f"assert hasattr(found, '__len__') and len(found) == {len(wanted)}, found",)
    return (f"assert {'str(found)' if isinstance(wanted, str) else 'found'} == {wanted!r}, found",)


_PROBES: dict[str, Callable[[Subject], Probe]] = {
    **dict.fromkeys(("values", "dtype", "shape", "strides", "device", "type", "autograd"), _agreement),
    **dict.fromkeys(("gradients", "inputs", "state", "observe"), _agreement),
    "aliasing": _aliasing,
    "raises": _raises,
    "stdout": _stdout,
    "globals": _globals,
    "frozen": _frozen,
    "names": _names,
    "ties": _ties,
    "source": _source,
    "crash": _crash,
    "timeout": _timeout,
    "memory": _memory,
    "expect": _expect,
    "graphs": _graphs,
}
