"""Reads the tables with which torch tests its own operators and modules."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import types
import unittest
from typing import Any


def operator_infos() -> list[Any]:
    return list(_testing("common_methods_invocations").op_db)


def module_infos() -> list[Any]:
    return list(_testing("common_modules").module_db)


def _testing(name: str) -> Any:
    # These modules import expecttest for a base class alone, and torch does not install it.
    if "expecttest" not in sys.modules and importlib.util.find_spec("expecttest") is None:
        stand_in = sys.modules["expecttest"] = types.ModuleType("expecttest")
        vars(stand_in).update(TestCase=unittest.TestCase)
    return importlib.import_module(f"torch.testing._internal.{name}")
