"""Varies how tensors lie in memory. The gaps hold zeros, so a kernel that reads them gives other numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from torchcase.explore.find.program import Change, Kind, Program, Start

_MAX_VARIED = 3


@dataclass(frozen=True)
class Layout:
    name: str
    expression: str
    # The numbers of dimensions that it suits.
    ranks: range


_LAYOUTS = (
    Layout("transposed", "{tensor}.mT.contiguous().mT", range(2, 9)),
    Layout("permuted", "{tensor}.movedim(0, -1).contiguous().movedim(-1, 0)", range(3, 9)),
    Layout("channels-last", "{tensor}.contiguous(memory_format=torch.channels_last)", range(4, 5)),
    Layout("channels-last", "{tensor}.contiguous(memory_format=torch.channels_last_3d)", range(5, 6)),
    Layout("sliced", "torch.nn.functional.pad({tensor}[..., None], (0, 1))[..., 0]", range(1, 9)),
    Layout("offset", "torch.nn.functional.pad({tensor}, (1, 0))[..., 1:]", range(1, 9)),
    Layout("expanded", "{tensor}[:1].expand({shape})", range(1, 9)),
    Layout("expanded", "{tensor}[..., :1].expand({shape})", range(2, 9)),
)


def changes(start: Start) -> Iterator[Change]:
    tensors = start.program().inputs.tensors
    for layout in _LAYOUTS:
        suited = [place for place, one in tensors.items() if len(one.shape or ()) in layout.ranks]
        groups = [[place] for place in suited[:_MAX_VARIED]] + ([suited] if len(suited) > 1 else [])
        for places in groups:
            yield Change(Kind.LAYOUT, f"{layout.name} strides", partial(_laid_out, layout, places))


def _laid_out(layout: Layout, places: Sequence[int], program: Program) -> Program:
    changed = {
        place: replace(one, layout=layout.expression)
        for place, one in program.inputs.tensors.items()
        if place in places and len(one.shape or ()) in layout.ranks
    }
    return program.with_operands(changed)
