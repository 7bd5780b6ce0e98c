"""The exceptions that end a kernel early."""

from __future__ import annotations


class CannotEmulate(Exception):
    """It takes a real GPU to go on. That makes the cell `unsupported`, and blames nobody."""


class DeviceAssert(RuntimeError):
    """An assert in a kernel failed, such as Inductor's check of an index."""


class LaunchError(RuntimeError):
    """A GPU would refuse the arguments or the grid, or would hang."""
