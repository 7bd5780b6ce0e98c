"""Copies ahead of time the server's pages that a job is likely to write to.

Python writes to every object that it reads, so a compile stops over ten thousand times for the kernel to copy
a page. A process that waits for its job can have that done in bulk, on an idle core. No content changes.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import re
import select
import socket
from pathlib import Path

# From Linux 5.14. An older one refuses it, and the job takes its faults as they come.
_MADV_POPULATE_WRITE = 23
_JOBS_TO_LEARN_FROM = 6
_LARGEST_MAPPING = 2**30
_RANGES_BETWEEN_POLLS = 64
# In the last byte of a page's entry in `pagemap`: the bits for "present" and "mapped by this process alone".
_IS_OWN_COPY = bytes(byte & 0x81 == 0x81 for byte in range(256))


class WrittenPages:
    """The pages of the server's memory that its first few jobs wrote to."""

    def __init__(self) -> None:
        self._jobs = 0
        # By the start of a mapping: a byte for each of its pages, which is 1 if some job has written there.
        self._marks: dict[int, int] = {}
        self._ranges: list[tuple[int, int]] = []

    def learn_from(self, pid: int) -> None:
        self._jobs += 1
        if self._jobs > _JOBS_TO_LEARN_FROM:
            return
        with contextlib.suppress(OSError), Path(f"/proc/{pid}/pagemap").open("rb") as table:
            for span in re.findall(rb"(?m)^(\w+)-(\w+) rw-p", Path("/proc/self/maps").read_bytes()):
                start, end = (int(address, 16) for address in span)
                if end - start <= _LARGEST_MAPPING:
                    entries = os.pread(table.fileno(), _entry_of(end - start), _entry_of(start))
                    written = int.from_bytes(entries[7::8].translate(_IS_OWN_COPY), "little")
                    self._marks[start] = self._marks.get(start, 0) | written
        self._ranges = [
            (start + run.start() * mmap.PAGESIZE, len(run[0]) * mmap.PAGESIZE)
            for start, marks in self._marks.items()
            for run in re.finditer(b"\x01+", marks.to_bytes(marks.bit_length() // 8 + 1, "little"))
        ]

    def copy(self, until: socket.socket) -> None:
        """Gives this process its own copy of those pages, and stops as soon as the socket has a message."""
        advise, messages = ctypes.CDLL(None).madvise, select.poll()
        advise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        messages.register(until, select.POLLIN)
        for index, (start, size) in enumerate(self._ranges):
            if index % _RANGES_BETWEEN_POLLS == 0 and messages.poll(0):
                return
            advise(start, size, _MADV_POPULATE_WRITE)


def _entry_of(address: int) -> int:
    return address // mmap.PAGESIZE * 8
