"""Splitting cases into shards."""

from hypothesis import given, settings
from hypothesis import strategies as st

from torchcase.plan import shards

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@seeded
@given(st.dictionaries(st.text(max_size=3), st.floats(0.01, 100), max_size=30), st.integers(1, 5))
def test_shards_are_complete_balanced_and_stable(weights, total):
    parts = shards.split(weights, total)
    assert sorted(case for part in parts for case in part) == sorted(weights)
    loads = [sum(weights[case] for case in part) for part in parts]
    assert max(loads) - min(loads) <= max(weights.values(), default=0) + 1e-9
    assert shards.split(dict(reversed(weights.items())), total) == parts
