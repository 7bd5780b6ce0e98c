"""The checks. Each is a function of a `Comparison`; a new one is listed here and named in `names.CHECKS`."""

from torchcase.checks import agreement, modules
from torchcase.checks.aliasing import aliasing
from torchcase.checks.by_design import by_design
from torchcase.checks.comparison import Check
from torchcase.checks.expect import expect
from torchcase.checks.graphs import graphs
from torchcase.checks.raises import raises
from torchcase.checks.switches import switches
from torchcase.checks.text import stdout

# Causes come before what may follow from them.
AGAINST_EAGER: tuple[Check, ...] = (
    raises,
    agreement.output,
    aliasing,
    agreement.inputs,
    agreement.state,
    agreement.gradients,
    agreement.observe,
    stdout,
    switches,
)
IN_EVERY_MODE: tuple[Check, ...] = (
    modules.frozen,
    modules.names,
    modules.ties,
    modules.source,
    expect,
    graphs,
    by_design,
)
