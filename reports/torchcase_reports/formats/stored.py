"""The base class of every record in `results.json`."""

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True):
    """A stored record, whose default values are left out of the file."""
