"""The `graphs` check: the header's budgets for graphs, graph breaks and recompiles."""

from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Wording
from torchcase.checks.base.probe import Probe, ProbeContext
from torchcase.checks.base.words import first_lines, plural
from torchcase_reports.formats.results import Magnitude

OVER_BUDGET = Wording("{budget} is {expected}, but", " the calls made {actual} {noun}{cause}")
_MAX_REASONS = 12


def find(comparison: Comparison) -> Iterator[Difference]:
    header, graphs = comparison.header, comparison.other.answer.graphs
    if graphs is None:
        return
    reasons = [f"graph break: {reason}" for reason in graphs.breaks]
    reasons += [f"recompiled {guard}" for guard in graphs.recompiles]

    def missed(name: str, budget: int, count: int, noun: str, causes: tuple[str, ...]) -> Difference:
        particulars = {
            "budget": name,
            "noun": plural(noun, count),
            "cause": f"; first cause: {causes[0]}" if causes else "",
        }
        detail = first_lines(reasons, _MAX_REASONS) if len(reasons) > 1 else ""
        return Difference(
            "graphs",
            name,
            OVER_BUDGET,
            "",
            0,
            str(budget),
            str(count),
            particulars=particulars,
            detail=detail,
            magnitude=Magnitude(abs(count - budget), None),
            site=next((site for site in comparison.other.answer.sites if not site.step), None),
        )

    if header.min_graphs is not None and graphs.count < header.min_graphs:
        yield missed("min_graphs", header.min_graphs, graphs.count, "graph", graphs.breaks)
    if header.max_graphs is not None and graphs.count > header.max_graphs:
        yield missed(
            "max_graphs", header.max_graphs, graphs.count, "graph", graphs.recompiles + graphs.breaks
        )
    if header.max_recompiles is not None and graphs.recompile_count > header.max_recompiles:
        yield missed(
            "max_recompiles", header.max_recompiles, graphs.recompile_count, "recompile", graphs.recompiles
        )
    if header.max_graph_breaks is not None and len(graphs.breaks) > header.max_graph_breaks:
        yield missed(
            "max_graph_breaks", header.max_graph_breaks, len(graphs.breaks), "graph break", graphs.breaks
        )


def _probe(context: ProbeContext) -> Probe:
    name, budget = context.finding.aspect, context.finding.expected
    if name == "max_graph_breaks":
        return Probe(
            after=(
                "places = {str(found.user_stack[-1:]) for found in torch._dynamo.utils.graph_break_reasons}",
                "counters = torch._dynamo.utils.counters",
                "# After a break in a loop, Dynamo drops the frame and counts it as unimplemented.",
                'count = len(places) or len(counters["graph_break"]) or len(counters["unimplemented"])',
                f'assert count <= {budget}, f"{{count}} graph breaks"',
            )
        )
    if name == "max_recompiles":
        return Probe(
            setup=(
                "recompiles = []",
                "torch._logging.set_logs(recompiles=True)",
                'for name in ("guards", "convert_frame"):',
                '    logging.getLogger(f"torch._dynamo.{name}.__recompiles").addFilter(recompiles.append)',
            ),
            after=(f'assert len(recompiles) <= {budget}, f"{{len(recompiles)}} recompiles"',),
        )
    bound = ">=" if name == "min_graphs" else "<="
    count = 'count = torch._dynamo.utils.counters["stats"]["unique_graphs"]'
    return Probe(after=(count, f'assert count {bound} {budget}, f"{{count}} graphs"'))


def _follows_from(found: Difference, cause: Difference) -> bool:
    return found.aspect == "min_graphs" and cause.check == "raises"


CHECKS = (Check("graphs", find, _probe, "every mode", position=160, follows_from=_follows_from),)
