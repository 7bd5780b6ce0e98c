"""Arguments that are written as source come back with their values, layouts and shared storage."""

import itertools
import unittest

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from torchcase.worker.record.arguments import Arguments
from torchcase.worker.run.exploring.value_source import SourceWriter

VIEWS = (
    *("x", "x.t()", "x[1:]", "x[:, ::2]", "x[2]", "x[1, 1]", "x[:1].expand(3, -1)", "x.diagonal()"),
    *("x.flatten().unfold(0, 3, 2)", "x[:0]", "x.clone()[1:]", "x.clone()", "x.detach()[1:, 1:]"),
)


def made_again(*args, **kwargs):
    sources, names = SourceWriter().exact_arguments(Arguments(args, kwargs)), {"torch": torch}
    for name, source in sources.variables.items():
        names[name] = eval(source, names)
    return [eval(source, names) for source in (*sources.args, *sources.keywords.values())]


def layout(tensor):
    strides = tensor.numel() and (tensor.stride(), tensor.storage_offset())
    return tensor.tolist(), tensor.dtype, tensor.shape, strides, tensor.requires_grad, tensor.is_leaf


def sharing(tensors):
    pairs = itertools.combinations(filter(torch.numel, tensors), 2)
    return [(a is b, a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()) for a, b in pairs]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from(VIEWS), min_size=1, max_size=3),
    st.sampled_from(
        ["x", "x.half()", "x.long()", "x > 5", "x * 1j", "x.requires_grad_()", "x.requires_grad_() * 2"]
    ),
)
def test_views_come_back_as_they_were(views, base):
    x = eval(base, {"x": torch.arange(12.0).reshape(3, 4).clone()})
    tensors = [eval(view, {"x": x}) for view in views]
    again = made_again(*tensors[:-1], last=tensors[-1])
    assert list(map(layout, again)) == list(map(layout, tensors))
    assert sharing(again) == sharing(tensors)


def test_tensors_in_containers_share_their_storage_too():
    x = torch.arange(6.0)
    (first, *_), second = made_again([x[1:], 3], {"rest": x[:-1]})
    first.zero_()
    assert second["rest"].tolist() == [0] * 5


@pytest.mark.parametrize("tensor", [torch.ones(2, 3), torch.ones(2, 3).t()])
def test_a_tensor_with_nothing_to_keep_needs_no_variable(tensor):
    writer = SourceWriter()
    exact = writer.exact_arguments(Arguments((tensor,)))
    assert (exact.args, exact.variables) == ([writer.source(tensor)], {})


def test_a_sparse_tensor_has_no_source():
    assert SourceWriter().exact_arguments(Arguments((torch.eye(2).to_sparse(), 1))).args == ["", "1"]


def test_a_function_that_hides_its_own_module_goes_by_the_package():
    assert unittest.TestProgram.__module__ == "unittest.main" and unittest.main is unittest.TestProgram
    assert SourceWriter().source(unittest.TestProgram) == "_named('unittest', 'TestProgram')"
    assert SourceWriter().source(unittest.TestCase) == "_named('unittest.case', 'TestCase')"
