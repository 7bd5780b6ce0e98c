"""The names under which outer values are found."""

import functools

from torchcase.worker.run.reachable import find_reachable


def reader_of(table):
    return lambda: table


def test_a_cached_function_does_not_displace_a_variable_of_its_name():
    state = [0]
    readers = reader_of(state), reader_of(functools.cache(lambda: 1))
    values = find_reachable(None, readers, globals()).values
    assert values["table"] is state
    assert values["table#2"].text == "a cached function shows no contents"
