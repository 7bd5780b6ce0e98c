"""Reads and writes `results.json`."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from torchcase_reports.errors import UserError
from torchcase_reports.files import check_size, decode, read_bounded, write_atomically
from torchcase_reports.formats.migrations import migrated
from torchcase_reports.formats.results import FORMAT, Results

MAX_SHARDS = 10_000
# Lies beside `results.json` after `run --against`. Under that name, it would pass for a part of the run.
BASELINE_FILE = "baseline.json"
# The members of a cell that are written on one line. No string holds a raw line break.
_DENSE = re.compile(rb'(?ms)^(   "(?:graph_log|cost|sketch)": )([{[]\n.*?^   [}\]])')
_AGAIN = "Run the tests or download the file again."


class _Versioned(msgspec.Struct):
    format: int


def read_results(path: Path) -> Results:
    return parse_results(read_bounded(path), str(path))


def parse_results(data: bytes, name: str) -> Results:
    """Parses and migrates a file's content. `name` stands for the file in error messages."""
    check_size(len(data), name)
    text = decode(data, name)
    if not text or text.isspace():
        raise UserError(f"{name}: the file is empty. {_AGAIN}")
    try:
        # The format comes first: a newer one may not fit this record at all.
        _check_format(text, name)
        results = msgspec.json.decode(text, type=Results)
    except msgspec.ValidationError as error:
        raise UserError(f"{name}: not valid torchcase results: {str(error)[:300]}. {_AGAIN}") from None
    except msgspec.DecodeError as error:
        if "truncated" in str(error):
            raise UserError(f"{name}: the file is truncated. {_AGAIN}") from None
        raise UserError(f"{name}: {error}. Pass the results.json that `torchcase run` wrote.") from None
    except RecursionError:
        raise UserError(f"{name}: nested too deeply to be torchcase results. {_AGAIN}") from None
    if (shard := results.shard) and not 1 <= shard.index <= shard.total <= MAX_SHARDS:
        raise UserError(
            f"{name}: shard {shard.index} of {shard.total} is out of range: "
            f"shards count from 1, and the limit is {MAX_SHARDS:,}. {_AGAIN}"
        )
    return migrated(results)


def _check_format(text: str, name: str) -> None:
    try:
        found = msgspec.json.decode(text, type=_Versioned).format
    except msgspec.ValidationError:
        found = 0
    if found < 1:
        raise UserError(
            f'{name}: not torchcase results: it has no "format" number of 1 or more. '
            "Pass the results.json that `torchcase run` wrote."
        )
    if found > FORMAT:
        raise UserError(
            f"{name}: format {found} is newer than this torchcase reads (format {FORMAT}). Upgrade torchcase."
        )


def write_results(results: Results, path: Path) -> None:
    indented = msgspec.json.format(_encode(results), indent=1)
    text = _DENSE.sub(lambda member: member[1] + msgspec.json.format(member[2], indent=-1), indented)
    write_atomically(path, text + b"\n")


def _encode(results: Results) -> bytes:
    try:
        return msgspec.json.encode(results)
    except UnicodeEncodeError:
        # A file name or a program's output that was not UTF-8 holds lone surrogates.
        return json.dumps(msgspec.to_builtins(results), ensure_ascii=False).encode(errors="replace")


def json_schema() -> dict[str, Any]:
    """Returns what `results.schema.json` holds."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"torchcase results, format {FORMAT}",
        **msgspec.json.schema(Results),
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
