"""The checks of a process that gave no answer: `crash`, `timeout` and `memory`."""

from collections.abc import Iterator

from torchcase.case.header_rules import parse_size
from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Wording
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.execute.observation import DEATHS

_CHECK_OF = {
    **dict.fromkeys(("signal", "exit", "server"), "crash"),
    **dict.fromkeys(("timeout", "left"), "timeout"),
    "memory": "memory",
}


def find(comparison: Comparison) -> Iterator[Difference]:
    if death := comparison.other.death:
        yield Difference(
            _CHECK_OF[death.kind],
            death.kind,
            Wording(*DEATHS[death.kind]),
            place="" if death.stage == "call" else death.stage,
            call=death.call,
            actual=death.actual,
            during=death.stage,
            detail=death.stack,
            site=death.site,
            # A hang or a hog is wherever it happens to be when it is stopped.
            origin=death.stack.rpartition("\n")[2].partition(" in ")[2]
            if _CHECK_OF[death.kind] == "crash"
            else "",
        )


def _crash_probe(context: ProbeContext) -> Probe:
    return Probe(
        setup=("faulthandler.enable()",),
        may_exit_cleanly=context.finding.aspect == "exit",
        backward=context.finding.during == "backward",
        evidence="",
    )


def _timeout_probe(context: ProbeContext) -> Probe:
    backend = "inductor" if context.mode.needs_cpp_compiler else "aot_eager"
    warm_up = (
        "# The limit does not cover starting the compiler.",
        f'torch.compile(lambda x: x + 1, backend="{backend}")(torch.ones(1))',
    )
    limit = f"faulthandler.dump_traceback_later({context.header.timeout:g}, exit=True)"
    setup = (limit,) if context.mode.is_eager else (*warm_up, limit)
    return Probe(setup=setup, backward=context.finding.during == "backward", evidence="Timeout")


def _memory_probe(context: ProbeContext) -> Probe:
    size = context.header.memory or f"{context.finding.actual.replace(',', '')}MiB"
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
    backward = context.finding.during == "backward"
    return Probe(setup=setup, after=("time.sleep(0.1)",), backward=backward, evidence="outgrew")


CHECKS = (
    Check("crash", find, _crash_probe, "death", position=140),
    Check("timeout", find, _timeout_probe, "death", position=140),
    Check("memory", find, _memory_probe, "death", position=140),
)
