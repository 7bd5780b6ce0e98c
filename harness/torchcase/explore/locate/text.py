"""Words what `locate` has found, for the terminal and for an issue."""

from torchcase.checks.base.words import listing
from torchcase.explore.locate.location import Location
from torchcase.worker.protocol.exploring import Operator
from torchcase_reports.formats.results import Finding

_WITHOUT_OPERATOR = {
    "in eager": "no compiled operator is at fault: eager itself has this finding",
    "in dynamo": (
        "no operator is at fault: the finding stays when every one runs in eager, "
        "so it lies in how Dynamo handles the Python around them"
    ),
    "in no value": "no operator is at fault: a {check} finding is not about what one computes",
    "lost in pieces": (
        "no operator found: the finding goes or changes when the graph is split into pieces. "
        "It may lie in Python control flow, or in how the program is captured or called"
    ),
}
_NOT_ISOLATED = {
    "in eager": "eager itself has this finding",
    "in dynamo": "the error arises while Dynamo traces",
    "lost in pieces": "the finding goes or changes when the graph is split into pieces",
}
_ROLES = {"result": "its result", "input": "its input, after it ran", "gradient": "the gradient of its input"}
_KINDS = {
    "pre_grad_passes": "the pre-grad pass",
    "joint_graph_passes": "the joint-graph pass",
    "post_grad_passes": "the post-grad pass",
    "lowerings": "the lowering of",
    "decomposition": "the decomposition of",
}


def location_text(location: Location, finding: Finding) -> list[str]:
    operator = location.operator
    if operator is None:
        return _without_operator(location, finding)
    is_confirmed = location.outcome == "confirmed"
    direction = "backward" if location.is_backward else "forward"
    module = f", in {operator.module}" if operator.module else ""
    lines = [f"{'operator' if is_confirmed else 'suspected operator'}: {operator.name}, {direction}{module}"]
    if operator.where:
        lines.append(f"  {operator.where}: {operator.line}")
    else:
        compiled_at = f", compiled at {finding.site}" if finding.site else ""
        lines.append(f"  no line of yours calls it: it is inside one of torch's modules{compiled_at}")
    if operator.callers:
        lines.append(f"  called from {' < '.join(reversed(operator.callers))}")
    if operator.has_body:
        lines.append("  it runs a whole function of yours, so the fault may lie anywhere in that")
    if location.value:
        lines.append(f"  {_ROLES[location.value.role]}: {location.value.finding.message}")
    if location.together_with:
        lines.append(f"  only when compiled together with {_listed(location.together_with)}")
    if location.others:
        lines.append(f"the same finding also comes from {_listed(location.others)}")
    if change := location.transformation:
        name = change.name.removeprefix("<OpOverload(op='").partition("'")[0]
        lines.append(f"in the compiler: {_KINDS[change.kind]} {name}; without it, the operator is right")
    those = "these operators run" if location.others else "this operator runs"
    lines.append(
        f"confirmed: the finding goes when only {those} in eager"
        if is_confirmed
        else "NOT confirmed: the finding shows when only this is compiled, but the cause may lie elsewhere"
    )
    return lines


def _without_operator(location: Location, finding: Finding) -> list[str]:
    clue, reason = location.clue, _WITHOUT_OPERATOR[location.outcome].format(check=finding.check)
    if clue is None:
        return [reason]
    place = [f"  {clue.where}: {clue.line}"] if clue.where else []
    place += [f"  called from {' < '.join(reversed(clue.callers))}"] if clue.callers else []
    if not clue.name:
        return [reason, "suspected line, by the traceback:", *place]
    doubt = f"NOT confirmed: no experiment isolates it, since {_NOT_ISOLATED[location.outcome]}"
    return [f"suspected operator: {clue.name}, which the error names", *place, doubt]


def _listed(operators: tuple[Operator, ...]) -> str:
    return listing(dict.fromkeys(f"{one.name} ({one.where})" if one.where else one.name for one in operators))
