"""Drains a job's stdout and stderr as they come. However much it prints, memory stays bounded."""

import hashlib
import os
import threading
import time

from torchcase.execute.observation import Printed

# How many bytes of one call's stdout are kept for comparing. Beyond that, a digest decides.
MAX_COMPARED = 2**20
MAX_COMPARED_IN_ALL = 16 * MAX_COMPARED
# How many bytes of each stream are kept to show to people.
MAX_SHOWN = 4000
# Waking up for each call's marker would cost more than a small call. After so many reads, they gather first.
_PROMPT_READS = 50
_SHORT_READ = 1024
_GATHERING_SECONDS = 0.005


class Stream:
    """Keeps the start and the end of what passes through a pipe."""

    def __init__(self) -> None:
        self._head = self._tail = b""
        self._size = 0
        source, self.fd = os.pipe()
        self._thread = threading.Thread(target=self._drain, args=(source,), daemon=True)
        self._thread.start()

    def finish(self) -> None:
        os.close(self.fd)
        # Where descendants cannot be ended, one of them may hold the pipe open for ever.
        self._thread.join(timeout=5)

    def text(self) -> str:
        missing = self._size - len(self._head) - len(self._tail)
        gap = f"\n[{missing:,} bytes left out]\n".encode() if missing else b""
        return (self._head + gap + self._tail).decode(errors="backslashreplace")

    def _drain(self, source: int) -> None:
        for number, chunk in enumerate(iter(lambda: os.read(source, 2**16), b"")):
            self._take(chunk)
            if number > _PROMPT_READS and len(chunk) < _SHORT_READ:
                time.sleep(_GATHERING_SECONDS)
        self._end()
        os.close(source)

    def _take(self, chunk: bytes) -> None:
        self._size += len(chunk)
        room = MAX_SHOWN // 2 - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:][-MAX_SHOWN // 2 :])[-MAX_SHOWN // 2 :]

    def _end(self) -> None:
        pass


class Stdout(Stream):
    """A stream that is also split into what each call printed. The worker writes `marker` around each."""

    def __init__(self, marker: str, expected: str | None) -> None:
        self.calls: list[Printed] = []
        self.found_expected = False
        self._marker = marker.encode()
        self._expected = (expected or "").encode()
        self._undecided = self._recent = b""
        self._room = MAX_COMPARED_IN_ALL
        self._in_call = False
        self._start_call()
        super().__init__()

    def _start_call(self) -> None:
        self._text, self._call_size, self._hash = bytearray(), 0, hashlib.sha256()

    def _take(self, chunk: bytes) -> None:
        *closed, rest = (self._undecided + chunk).split(self._marker)
        for piece in closed:
            self._add(piece)
            if self._in_call:
                self.calls.append(Printed(bytes(self._text), self._call_size, self._hash.hexdigest()))
                self._room -= len(self._text)
                self._start_call()
            self._in_call = not self._in_call
        # The end may be the first half of a marker.
        self._add(rest[: -len(self._marker)])
        self._undecided = rest[-len(self._marker) :]

    def _end(self) -> None:
        self._add(self._undecided)

    def _add(self, piece: bytes) -> None:
        super()._take(piece)
        if not self._in_call:
            return
        self._call_size += len(piece)
        self._hash.update(piece)
        self._text += piece[: min(MAX_COMPARED, self._room) - len(self._text)]
        if self._expected and not self.found_expected:
            window = self._recent + piece
            self.found_expected = self._expected in window
            self._recent = window[-len(self._expected) :]
