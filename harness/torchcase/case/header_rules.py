"""Checks what a header must satisfy beyond its types, such as that its modes, devices and checks exist."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchcase.case.declaration import Header, Ignore, Known, Selector
from torchcase.case.params import validate_grid, validate_selection
from torchcase.modes import mode_problem
from torchcase.modes.patterns import selector_problem
from torchcase_reports.errors import nearest
from torchcase_reports.settings.tables import SettingError

CONFIG_SECTIONS = ("dynamo", "functorch", "inductor")
# As pytest markers, these would change how the cell runs.
RESERVED_TAGS = (
    "skip",
    "skipif",
    "xfail",
    "parametrize",
    "usefixtures",
    "filterwarnings",
    "timeout",
    "flaky",
)
DEVICE_TYPES = ("cpu", "cuda", "mps", "xpu", "lazy", "meta", "xla", "hpu", "mtia", "npu")
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BYTES |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(frozen=True)
class CheckNames:
    """The names that `ignore` and `known` may use.

    The checks lie in a layer above this one, so whoever reads a header brings their names.
    """

    all: tuple[str, ...]
    # After one of these, nothing else is compared.
    fatal: tuple[str, ...]


def validate(header: Header, checks: CheckNames) -> None:
    for mode in header.modes:
        if problem := mode_problem(mode):
            raise SettingError(problem, "modes", mode)
    for device in header.devices:
        if problem := device_problem(device):
            raise SettingError(problem, "devices", device)
    for issue in (header.issue,) if isinstance(header.issue, str) else header.issue:
        if not re.fullmatch(r"[\w.-]+/[\w.-]+#\d+|https?://\S+", issue):
            raise SettingError(f"issue {issue!r} is neither owner/repo#N nor a URL.", "issue")
    for module in header.preload:
        if not all(map(str.isidentifier, module.split("."))):
            raise SettingError(
                f'preload: {module!r} is not a module. Write it as in an import, like "a.b".', "preload"
            )
    for tag in header.tags:
        if not is_tag(tag):
            raise SettingError(
                f"{tag!r} cannot be a tag. Use letters, digits, '_', '.' and '-', "
                "and no name that pytest gives a meaning.",
                *("tags", tag),
            )
    for key in ("skip", "ignore", "known"):
        for entry in getattr(header, key):
            _validate_entry(entry, key, header.modes, checks)
    _validate_settings(header)
    validate_grid(header.params)


def is_tag(name: str) -> bool:
    return name not in RESERVED_TAGS and re.fullmatch(r"[^\W_][\w.-]*", name) is not None


def validate_requirement(text: str, key: str) -> None:
    try:
        Requirement(text)
    except InvalidRequirement:
        raise SettingError(
            f'{text!r} is not a requirement. Write it like "pyro-ppl<=1.9.2".', key, text
        ) from None


def parse_size(text: str) -> int:
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*((?:[kmgt]i?)?)b\s*", text, re.IGNORECASE)
    if not found or not float(found[1]):
        raise SettingError(f'memory {text!r} is not a size. Write it like "4GiB" or "500MB".', "memory")
    return int(float(found[1]) * _BYTES[found[2].lower()])


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turns nested tables into dotted keys, since TOML can spell `inductor.cpp.simdlen` either way."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        nested = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def _validate_settings(header: Header) -> None:
    for name in flatten(header.config):
        section, _, setting = name.partition(".")
        if section not in CONFIG_SECTIONS or not setting:
            hint = "Write dynamo.NAME, functorch.NAME or inductor.NAME."
            raise SettingError(f"unknown config {name!r}. {hint}", "config", section)
    for name, value in header.env.items():
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise SettingError(f"env {name!r} cannot be an environment variable.", "env")
    if "backend" in header.compile:
        raise SettingError(
            'compile cannot set the backend. Write modes = ["compile.BACKEND"].', "compile", "backend"
        )
    if not isinstance(header.compile.get("options", {}), dict):
        raise SettingError(
            "compile.options must be a table, as in { max_autotune = true }.", "compile", "options"
        )
    if header.memory is not None:
        parse_size(header.memory)
    if header.expect.output is not UNSET and header.expect.outputs is not UNSET:
        raise SettingError("expect has both output and outputs. Keep one.", "expect", "outputs")
    if header.script and header.expect.observe:
        raise SettingError("a script has no observe(). Assert the value in the script.", "expect", "observe")
    if header.script and header.params:
        raise SettingError("a script has no `build` to take params. Remove one of the two keys.", "params")
    if header.max_graphs is not None and (header.min_graphs or 0) > header.max_graphs:
        raise SettingError("min_graphs is above max_graphs. Lower it.", "min_graphs")


def _validate_entry(entry: Selector, key: str, own_modes: tuple[str, ...], checks: CheckNames) -> None:
    if isinstance(entry, Ignore | Known) and entry.check not in checks.all:
        raise SettingError(
            f"unknown check {entry.check!r}. {nearest(entry.check, checks.all)}", key, entry.check
        )
    if isinstance(entry, Ignore) and entry.check in checks.fatal:
        raise SettingError(
            f"{entry.check} cannot be ignored, because nothing else is compared after it. Use known or skip.",
            *(key, entry.check),
        )
    if entry.mode is not None and (problem := selector_problem(entry.mode, own_modes)):
        raise SettingError(problem, key, entry.mode)
    if entry.device is not None and (problem := device_problem(entry.device)):
        raise SettingError(problem, key, entry.device)
    if entry.torch is not None:
        try:
            SpecifierSet(entry.torch)
        except InvalidSpecifier:
            hint = 'Write it like ">=2.4,<2.8" or "==2.6.*".'
            raise SettingError(
                f"{entry.torch!r} is not a version specifier. {hint}", key, entry.torch
            ) from None
    if entry.package is not None:
        validate_requirement(entry.package, key)
    validate_selection(entry.params or {}, None, key)


def device_problem(device: str) -> str | None:
    # Any lower-case name may belong to a torch extension, so the worker judges it.
    if re.fullmatch(r"[a-z][a-z0-9_]*(:\d+)?", device):
        return None
    return f"unknown device {device!r}. {nearest(device.lower(), DEVICE_TYPES)}"
