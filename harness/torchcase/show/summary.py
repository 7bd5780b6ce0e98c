"""Writes the last lines of a run in the terminal: the caveats and the counts."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from torchcase.case.toml_text import toml_value
from torchcase.checks.base.words import listing, plural
from torchcase.show.cell_text import STYLES, printable
from torchcase_reports.formats.results import SKIPPED, Results

_WORTH_SAVING_SECONDS = 2.0
_DOMINANT_SHARE = 0.2


def caveats(results: Results) -> Iterator[str]:
    """Yields what a green run must not hide, such as cells that were unsupported, flaky or left out."""
    unsupported = Counter(cell.reason for cell in results.cells if cell.verdict == "unsupported")
    for reason, count in unsupported.most_common():
        yield printable(f"{_cells(count)} unsupported: {reason}")
    warned: dict[str, list[str]] = defaultdict(list)
    for cell in results.cells:
        for warning in cell.warnings:
            warned[warning].append(cell.id)
    for warning, ids in warned.items():
        yield printable(f"warning: {warning}: {listing(dict.fromkeys(ids))}")
    for cell in results.cells:
        if cell.verdict == "flaky":
            findings = (found for attempt in cell.attempts for found in attempt.findings)
            checks = listing(dict.fromkeys(found.check for found in findings if not found.known))
            race = ". That may be a race, so it fails the run" if cell.may_be_a_race else ""
            yield printable(f"flaky: failed on {checks or 'an error'}, then passed{race}: {cell.id}")
    sampled = [cell for cell in results.cells if cell.is_sampled]
    if sampled:
        counts = (f"{cell.id} ({cell.calls_compared:,} of {cell.calls_made:,} calls)" for cell in sampled)
        yield printable(f"compared in part: {listing(counts)}")
    yield from _import_advice(results)
    if results.deselected:
        cells = _cells(len(results.deselected))
        yield printable(f"{cells} deselected by the project's pytest options: {results.deselected_by}")
    if count := results.tests_without_site:
        yield f"{count} {plural('test', count)} reached no site"
    if count := results.tests_left_out:
        yield f"{count} {plural('test', count)} left out by pytest's options or a conftest.py"
    if results.no_test_reached_a_site:
        yield "no test compiles or exports anything. To have it done for them, add --target 'PACKAGE.*'"
    if results.stopped:
        yield printable(f"{_cells(len(results.not_run))} did not run: {results.stopped}")
    if all(cell.verdict in SKIPPED for cell in results.cells):
        skipped = Counter(cell.reason for cell in results.cells if cell.verdict == "skipped")
        for reason, count in skipped.most_common(5):
            yield printable(f"{_cells(count)} skipped: {reason}")
        yield "no cell ran"


def _import_advice(results: Results) -> Iterator[str]:
    refused = {module: why for cell in results.cells for module, why in cell.not_preloaded.items()}
    for module, why in refused.items():
        yield printable(f"{module} is not preloaded, but imported in each cell: {why}")
    spent: dict[str, float] = defaultdict(float)
    for cell in results.cells:
        for package, seconds in cell.import_seconds.items():
            spent[package] += seconds
    refused_packages = {module.partition(".")[0] for module in refused}
    total = sum(cell.duration for cell in results.cells)
    slow = {
        name: seconds
        for name, seconds in spent.items()
        if seconds > total / 20 and name not in refused_packages
    }
    if (seconds := sum(slow.values())) > max(_WORTH_SAVING_SECONDS, _DOMINANT_SHARE * total):
        yield printable(
            f"imports took {seconds:.1f} of the cells' {total:.1f} s. To make them once, "
            f"set preload = {toml_value(sorted(slow))} under [tool.torchcase]"
        )


def tally(results: Results) -> list[tuple[str, str]]:
    """Returns the count of each verdict, as the pieces of one line, each with its style."""
    counts = Counter(cell.verdict for cell in results.cells)
    pieces = [(f"{counts[verdict]} {verdict}", style) for verdict, style in STYLES.items() if counts[verdict]]
    separated = [part for piece in pieces for part in ((", ", ""), piece)][1:]
    return separated or [("no cells", "")]


def _cells(count: int) -> str:
    return f"{count} {plural('cell', count)}"
