"""The `bounds` check: a Triton kernel must not load or store outside its tensors."""

import re
from collections.abc import Iterator

from torchcase.checks.base.check import Check
from torchcase.checks.base.comparison import Comparison
from torchcase.checks.base.difference import Difference, Wording
from torchcase.checks.base.probe import Probe, ProbeContext

STRAY = Wording("a Triton kernel {action}s outside its tensor", ": element {actual} of {expected}")


def find(comparison: Comparison) -> Iterator[Difference]:
    for stray in comparison.other.answer.emulation.strays:
        in_backward = stray.stage == "backward"
        yield Difference(
            "bounds",
            stray.action,
            STRAY,
            # Inductor numbers its kernels, and any edit of the program may renumber them.
            re.sub(r"^(triton_\w+)_\d+$", r"\1", stray.kernel),
            0 if comparison.header.script else stray.call,
            f"{stray.size:,}",
            f"{stray.position:,}",
            during="backward" if in_backward else "",
            particulars={"action": stray.action},
            detail=f"{'in the backward pass, ' * in_backward}through {stray.argument}, at: {stray.statement}",
            site=stray.site,
        )


def _probe(context: ProbeContext) -> Probe:
    hint = (
        "# A GPU often lets this pass. To see it, run:",
        "#   PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode=1 python THIS_FILE",
    )
    backward = context.finding.during == "backward"
    return Probe(setup=hint, after=("torch.cuda.synchronize()",), backward=backward, evidence="")


CHECKS = (Check("bounds", find, _probe, "every mode", position=5),)
