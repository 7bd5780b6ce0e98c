"""Triaged runs to show on the page, most of them the size of our own suite."""

from msgspec.structs import replace

from report_builders import WRONG, cell, failing, flaky, junit, results, run
from torchcase_reports.formats.results import Environment, Finding, NotCompared, PlannedCell
from torchcase_reports.triage.decide import triage

# How many of the 70 cases in `cases/` have each mode, besides eager.
MODES = {
    "compile.inductor": 33,
    "export.nonstrict": 23,
    "compile.eager": 15,
    "compile.aot_eager": 8,
    "export.strict": 8,
    "export.strict.unflatten": 2,
    "export.nonstrict.unflatten": 1,
    "export.dynamo": 1,
    "export.strict.saveload": 1,
    "export.nonstrict.saveload": 1,
    "export.nonstrict.aoti": 1,
}
# The last case in the last mode: as far down and right as a cell can be.
LAST_CASE = "cases/inductor/scatter_result_aliases_input_69.py"
LAST = f"{LAST_CASE}::export.nonstrict.aoti-cpu"
OVERFLOW = Finding("values", "output, call 1: eager 2.2448e+38, compiled inf (4 of 6 elements differ)")


def suite(last=None, **fields):
    """The size and shape of our own suite on a machine with no GPU. `last` changes the cell LAST."""
    modes = [mode for mode, count in MODES.items() for _ in range(count)]
    pairs = [(number, "eager") for number in range(70)]
    pairs += [((place + 70 - len(modes)) % 70, mode) for place, mode in enumerate(modes)]
    title = "An error raised inside an autocast block leaves autocast switched on for the caller."
    cells = []
    for number, mode in sorted(pairs):
        on_cpu = cell(f"inductor/scatter_result_aliases_input_{number}", mode=mode, title=title, **fields)
        cells.append(replace(on_cpu, **last) if last and on_cpu.id == LAST else on_cpu)
        cells.append(replace(on_cpu, device="cuda", verdict="unsupported", reason="no cuda device"))
    return cells


FAILS = {"verdict": "fail", "findings": (OVERFLOW,)}


def with_a_baseline():
    return triage(run(*suite(FAILS), commit="a" * 40), run(*suite(), commit="b" * 40))


def with_junit():
    passing = {f"test_{number}": None for number in range(300)}
    head = run(*suite(), junit(**passing, test_zeta="AssertionError: 3 != 4"))
    return triage(head, run(*suite(), junit(**passing, test_zeta=None)))


def with_three_releases():
    older = [*suite(torch="2.3.0", label="2.3.0"), *suite(torch="2.6.0", label="2.6.0")]
    return triage(run(*older, *suite(FAILS, label="2.13.0")), run(*older, *suite(label="2.13.0")))


def sample():
    broken = failing(
        "sinh",
        Finding("values", WRONG.message, detail="at index 2", stage="inductor"),
        output="printed this",
        rerun="torchcase run cases/sinh.py",
        issues=("octo/lib#7",),
        not_compared=(NotCompared("stdout", "runs at trace time"),),
    )
    cells = [
        *(
            cell("add", warnings=("no graph was captured",)),
            cell("sinh", mode="eager"),
            broken,
            flaky("slow"),
        ),
        *(
            cell("sinh", torch="2.6.0", label="2.6.0"),
            cell("add", "unsupported", device="cuda", reason="no GPU"),
        ),
    ]
    file = results(
        *cells,
        environments=(Environment("default", "2.13.0", python="3.11.7", compiler="g++ 12"),),
        not_run=(PlannedCell("cases/late.py", "eager", "cpu"),),
    )
    return triage(run(file, junit(t="boom")), run(cell("sinh")))
