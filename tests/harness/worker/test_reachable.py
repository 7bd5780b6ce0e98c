"""The names under which outer values are found."""

import functools
import importlib

import pytest

from torchcase.worker.run.reachable import MAX_OUTSIDE_VALUES, find_reachable


def reader_of(table):
    return lambda: table


def test_a_cached_function_does_not_displace_a_variable_of_its_name():
    state = [0]
    readers = reader_of(state), reader_of(functools.cache(lambda: 1))
    values = find_reachable(None, readers, globals()).values
    assert values["table"] is state
    assert values["table#2"].text == "a cached function shows no contents"


@pytest.mark.parametrize(("count", "is_compared"), [(10, True), (MAX_OUTSIDE_VALUES + 1, False)])
def test_of_a_large_package_outside_the_project_only_the_globals_are_kept(
    tmp_path, monkeypatch, count, is_compared
):
    name, defaults = f"outside_{count}", ", ".join(f"setting{number}=0" for number in range(count))
    (tmp_path / f"{name}.py").write_text(f"seen = []\ndef read({defaults}):\n    return seen\n")
    monkeypatch.syspath_prepend(tmp_path)
    values = find_reachable(importlib.import_module(name).read, (), globals()).values
    assert f"{name}:seen" in values
    assert ("setting0" in values) == is_compared
