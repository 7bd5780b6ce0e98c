"""Turns the protocol's records into JSON and back."""

from __future__ import annotations

import json
from dataclasses import is_dataclass
from typing import Any

from . import jobs, recipe, server, variant

# Names the class of each record in a request.
_TAG = "__record__"
_REQUEST_MODULES = (jobs, recipe, server, variant)
_RECORDS = {
    name: value for module in _REQUEST_MODULES for name, value in vars(module).items() if is_dataclass(value)
}
# A header's TOML may hold a date, which has no fields.
_ANSWERS = json.JSONEncoder(default=lambda value: getattr(value, "__dict__", None) or str(value))
_REQUESTS = json.JSONEncoder(
    default=lambda value: {_TAG: type(value).__name__, **vars(value)} if is_dataclass(value) else str(value)
)


def encode(record: object) -> bytes:
    """Encodes what the worker sends. The host decodes it with msgspec, by the records' annotations."""
    return _ANSWERS.encode(record).encode()


def encode_request(request: jobs.Job | server.ServerRequest) -> bytes:
    """Encodes what the host sends, with each record's class, since the worker may lack msgspec."""
    return _REQUESTS.encode(request).encode()


def decode_request(data: bytes) -> Any:
    return json.loads(data, object_hook=_as_record)


def _as_record(fields: dict[str, Any]) -> Any:
    record: Any = _RECORDS.get(fields.pop(_TAG, ""), dict)
    return record(**fields)
