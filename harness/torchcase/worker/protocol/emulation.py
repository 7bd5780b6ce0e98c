"""What happened to the Triton kernels that a run interpreted in place of a GPU."""

from __future__ import annotations

from dataclasses import dataclass, field

from .calls import Site

# The class of the exception for an assert in a kernel.
DEVICE_ASSERT = "DeviceAssert"


@dataclass(frozen=True)
class StrayAccess:
    """A kernel's first load or store outside the storage of one of its arguments."""

    kernel: str
    # "load" or "store".
    action: str
    argument: str
    # In elements, from the storage's start.
    position: int
    size: int
    # The kernel's line of source.
    statement: str
    call: int = 0
    stage: str = ""
    site: Site | None = None


@dataclass
class Emulation:
    """The kernels that a run launched, and what they did wrong."""

    launches: int = 0
    strays: list[StrayAccess] = field(default_factory=list)
