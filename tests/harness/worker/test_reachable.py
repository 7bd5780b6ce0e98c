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
def test_a_package_outside_the_project_counts_as_installed_only_if_it_is_large(
    tmp_path, monkeypatch, count, is_compared
):
    name, settings = f"outside_{count}", [f"setting{number}" for number in range(count)]
    source = f"{' = '.join(settings)} = 0\ndef read():\n    return {', '.join(settings)}\n"
    (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    reached = find_reachable(importlib.import_module(name).read, (), globals())
    assert (f"{name}:setting0" in reached.values, f"{name}:setting0" in reached.installed) == (
        is_compared,
        not is_compared,
    )
