"""Reads files within a size limit, and writes them so that a failure loses nothing."""

import contextlib
import os
from pathlib import Path

from torchcase_reports.errors import UserError

MAX_BYTES = 256 * 2**20


def read_bounded(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            check_size(os.fstat(file.fileno()).st_size, str(path))
            # A pipe has no size to ask for.
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise UserError(f"{path}: no such file. Check the path, and that the run finished.") from None
    except IsADirectoryError:
        raise UserError(f"{path}: this is a folder. Name the files in it.") from None
    except OSError as error:
        raise UserError(f"{path}: cannot read it: {error.strerror}. Check the path and its owner.") from None
    check_size(len(data), str(path))
    return data


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{name}: larger than the limit of {MAX_BYTES >> 20} MiB. Split the run into shards.")


def read_text(path: Path) -> str:
    return decode(read_bounded(path), str(path))


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if error.reason == "unexpected end of data":
            raise UserError(f"{name}: the file is truncated. Write or download it again.") from None
        raise UserError(f"{name}: the file is not UTF-8. Save it as UTF-8.") from None


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file in one step, making its folder. An old file keeps its mode, and a link its target."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".torchcase-{os.urandom(6).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            draft.chmod(target.stat().st_mode & 0o777)
        draft.replace(target)
    except OSError as error:
        cause = "a file is in the way of its folder" if isinstance(error, FileExistsError) else error.strerror
        raise UserError(
            f"{path}: cannot write it: {cause}. Choose a folder that is writable and has room."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
