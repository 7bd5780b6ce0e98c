"""Defines the mode `as_written`, in which each torch.compile or export runs as it is written."""

from torchcase.modes.mode import Family, Mode
from torchcase.worker.protocol.recipe import Recipe, Step

AS_WRITTEN = Mode(
    Recipe("as_written", (Step("compile", "program = model"),), as_written=True),
    side="compiled",
    stage="",
    warm_ups=("compile.aot_eager",),
    seconds=1,
)

FAMILY = Family((AS_WRITTEN,))
