"""The `graphs` check: the header's budgets for graphs and graph breaks."""

from collections.abc import Iterator

from torchcase.checks.comparison import Comparison, Difference

_MAX_REASONS = 12


def graphs(comparison: Comparison) -> Iterator[Difference]:
    header, found = comparison.header, comparison.other.answer.graphs
    if found is None:
        return
    reasons = [f"graph break: {reason}" for reason in found.breaks]
    reasons += [f"recompiled {guard}" for guard in found.recompiles]
    detail = "\n".join(reasons[:_MAX_REASONS] + ["..."] * (len(reasons) > _MAX_REASONS))
    first_break = next(iter(found.breaks), "")
    budgets = (
        ("min_graphs", header.min_graphs, found.count, -1, first_break),
        ("max_graphs", header.max_graphs, found.count, 1, next(iter(found.recompiles), first_break)),
        ("max_graph_breaks", header.max_graph_breaks, len(found.breaks), 1, first_break),
    )
    for name, budget, count, direction, cause in budgets:
        if budget is not None and (count - budget) * direction > 0:
            head = f"{name} is {budget}, but"
            noun = ("graph break" if name == "max_graph_breaks" else "graph") + "s" * (count != 1)
            what = f"{head} the calls made {count} {noun}" + (f"; first cause: {cause}" if cause else "")
            yield Difference(
                "graphs", "", 0, what, name, detail if len(reasons) > 1 else "", stable=len(head)
            )
