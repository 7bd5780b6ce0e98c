"""Records one tensor: its metadata, where it lives, and its elements as plain bytes."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import os
from collections import deque
from collections.abc import Iterator
from io import BufferedRandom
from typing import Any

import torch

from .. import torch_compat
from ..protocol.calls import ALIASING_LOOK_BACK
from ..protocol.values import NO_DATA, WITHOUT_ADDRESSES, StoredElements, Tensor
from .progress import give_up_writing

MAX_ELEMENTS = 2**29
MAX_DENSE_ELEMENTS = 2**24
# The host reads these with NumPy. Other floating types are widened first, which loses nothing.
_PORTABLE = {
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
}
# Bytes. Contents of this size are first compared with the file, which is several times faster than hashing.
_LARGE = 2**18
_SAMPLES = 256


class TensorStore:
    """The file of one job's tensor bytes. Contents that repeat, such as weights, are written once."""

    def __init__(self, file: BufferedRandom) -> None:
        self.devices: set[str] = set()
        self._file = file
        self._offsets: dict[str, int] = {}
        # The digest of the latest large contents with this size and these sampled bytes.
        self._lookalikes: dict[tuple[int, bytes], str] = {}
        # Addresses show aliasing only while no recorded storage is freed and used again.
        self._storages: deque[list[Any]] = deque([[]], maxlen=ALIASING_LOOK_BACK + 1)

    def start_call(self) -> None:
        self._storages.append([])

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        """Has the file whole before and after a block, in which a fork of this process may add to it."""
        self._go_to_end()
        yield
        self._go_to_end()

    def record(self, tensor: torch.Tensor, with_elements: bool = True) -> Tensor:
        device = tensor.device
        self.devices.add(device.type)
        extent, elements, unreadable, is_all_nan = None, None, "", False
        if torch_compat.is_fake(tensor) or tensor.is_meta:
            unreadable = NO_DATA
        elif with_elements and not parts(tensor):
            try:
                extent = self._extent(tensor)
                portable = _portable(tensor)
                elements, is_all_nan = self._write(portable), _is_all_nan(portable)
            except (RuntimeError, TypeError, ValueError) as error:
                unreadable = str(error).partition("\n")[0]
        return Tensor(
            dtype=dtype_name(tensor.dtype),
            shape=() if tensor.is_nested else _integers(tensor.shape),
            strides=_integers(tensor.stride()) if torch_compat.is_dense(tensor) else None,
            layout="nested" if tensor.is_nested else _short_name(tensor.layout),
            device=str(device),
            requires_grad=tensor.requires_grad,
            is_leaf=tensor.is_leaf,
            identity=id(tensor),
            extent=extent,
            elements=elements,
            unreadable=unreadable,
            is_all_nan=is_all_nan,
        )

    def record_array(self, array: Any) -> Tensor:
        content = array.astype(array.dtype.newbyteorder("=")).tobytes()
        return Tensor(array.dtype.name, tuple(array.shape), elements=self._store(content, array.dtype.name))

    def _extent(self, tensor: torch.Tensor) -> tuple[int, int] | None:
        """Returns the addresses that the tensor spans, if it has any."""
        if not _has_addresses(tensor):
            return None
        storage, start = tensor.untyped_storage(), tensor.data_ptr()
        if not start and storage.nbytes():
            return None
        size = _span(tensor)
        self._storages[-1].append(storage)
        return start, start + size

    def _write(self, tensor: torch.Tensor) -> StoredElements:
        return self._store(memory_of(tensor), dtype_name(tensor.dtype))

    def _store(self, content: bytes | memoryview, dtype: str) -> StoredElements:
        digest = self._digest(content)
        if digest not in self._offsets:
            try:
                self._offsets[digest] = self._file.tell()
                self._file.write(content)
                self._file.write(bytes(-len(content) % 16))
            except OSError as error:
                give_up_writing(error)
        return StoredElements(dtype, self._offsets[digest], digest)

    def _digest(self, content: bytes | memoryview) -> str:
        if len(content) < _LARGE:
            return _hashed(content)
        # An odd step reaches every byte of an element.
        look = len(content), bytes(content[:: len(content) // _SAMPLES | 1])
        if look not in self._lookalikes or not self._holds(self._offsets[self._lookalikes[look]], content):
            self._lookalikes[look] = _hashed(content)
        return self._lookalikes[look]

    def _holds(self, offset: int, content: bytes | memoryview) -> bool:
        """Says whether the file has these contents there."""
        buffer = bytearray(_LARGE)
        try:
            self._file.seek(offset)
            for start in range(0, len(content), _LARGE):
                self._file.readinto(buffer)
                if not buffer.startswith(content[start : start + _LARGE]):
                    return False
            return True
        except OSError as error:
            give_up_writing(error)
        finally:
            self._go_to_end()

    def _go_to_end(self) -> None:
        try:
            self._file.flush()
            self._file.seek(0, os.SEEK_END)
        except OSError as error:
            give_up_writing(error)


def _hashed(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def parts(tensor: torch.Tensor) -> dict[str, torch.Tensor]:
    """Returns the plain tensors that hold the values of a nested, wrapper or large sparse tensor."""
    if torch_compat.is_fake(tensor):
        return {}
    if tensor.is_nested:
        with torch_compat.with_subclass_overrides():
            return {f"[{index}]": row for index, row in enumerate(tensor.detach().unbind())}
    if torch_compat.is_wrapper(tensor):
        # DTensor keeps its shard in a slot.
        slots = (name for base in type(tensor).__mro__ for name in vars(base).get("__slots__", ()))
        held = {**vars(tensor), **{name: getattr(tensor, name, None) for name in slots}}
        return {f".{name}": inner for name, inner in held.items() if isinstance(inner, torch.Tensor)}
    if tensor.numel() > MAX_DENSE_ELEMENTS and "sparse" in str(tensor.layout):
        coalesced = tensor.detach().to_sparse().coalesce()
        return {".indices()": coalesced.indices(), ".values()": coalesced.values()}
    return {}


def memory_of(tensor: torch.Tensor) -> memoryview:
    """Returns the bytes of a contiguous CPU tensor, with no copy and no need for NumPy."""
    size = tensor.numel() * tensor.element_size()
    if size and tensor.data_ptr() <= tensor.storage_offset() * tensor.element_size():
        raise ValueError(NO_DATA)
    array = (ctypes.c_ubyte * size).from_address(tensor.data_ptr())
    array.owner = tensor
    return memoryview(array).cast("B") if size else memoryview(b"")


def contents(tensor: torch.Tensor) -> bytes | memoryview:
    """Returns a tensor's elements as bytes, or none if they cannot be read."""
    try:
        if _has_addresses(tensor):
            _span(tensor)
        return b"" if parts(tensor) else memory_of(_portable(tensor))
    except (RuntimeError, TypeError, ValueError):
        return b""


def dtype_name(dtype: torch.dtype) -> str:
    return _short_name(dtype)


@functools.cache
def _short_name(constant: torch.dtype | torch.layout) -> str:
    return str(constant).removeprefix("torch.")


def _has_addresses(tensor: torch.Tensor) -> bool:
    is_plain = torch_compat.is_dense(tensor) and not torch_compat.is_wrapper(tensor)
    return is_plain and tensor.numel() > 0 and (tensor.is_cpu or tensor.device.type not in WITHOUT_ADDRESSES)


def _span(tensor: torch.Tensor) -> int:
    """Returns the bytes from the first element to the end of the last.

    It raises ValueError where reading would crash, as after FSDP has freed a gathered weight.
    """
    span = tensor.numel()
    if not tensor.is_contiguous():
        span = 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    if (tensor.storage_offset() + span) * tensor.element_size() > tensor.untyped_storage().nbytes():
        raise ValueError("its storage is smaller than its shape needs")
    return int(span * tensor.element_size())


def _portable(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.numel() > MAX_ELEMENTS:
        raise ValueError(f"it has more than {MAX_ELEMENTS:,} elements")
    plain = tensor.detach()
    if plain.is_quantized:
        plain = plain.dequantize()
    if plain.layout != torch.strided:
        plain = plain.to_dense()
    plain = plain.cpu().resolve_conj().resolve_neg()
    if dtype_name(plain.dtype) not in _PORTABLE:
        plain = plain.to(torch.complex64 if plain.is_complex() else torch.float32)
    # Autograd's zero tensors have no memory until they are cloned.
    return plain.contiguous() if plain.data_ptr() else plain.clone(memory_format=torch.contiguous_format)


def _is_all_nan(portable: torch.Tensor) -> bool:
    if not portable.numel():
        return False
    first = portable.as_strided((), ()).item()
    return bool(first != first and portable.isnan().all())


def _integers(sizes: Any) -> tuple[int, ...]:
    # A leaked fake tensor may have symbolic sizes, and int() would add a guard.
    return tuple([size if isinstance(size, int) else -1 for size in sizes])
