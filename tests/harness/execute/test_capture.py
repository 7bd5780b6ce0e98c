"""Splitting a process's stdout into its calls."""

import os

from hypothesis import given, settings
from hypothesis import strategies as st

from torchcase.execute.capture import Stdout

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@seeded
@given(st.lists(st.binary(max_size=30).filter(lambda text: b"<" not in text), max_size=4), st.integers(1, 9))
def test_stdout_splits_into_calls_however_the_pipe_cuts_it(texts, step):
    data = b"".join(b"between<cut>" + text + b"<cut>" for text in texts)
    stdout = Stdout("<cut>", "between")
    for start in range(0, len(data), step):
        os.write(stdout.fd, data[start : start + step])
    stdout.finish()
    assert [call.text for call in stdout.calls] == texts
    assert not stdout.found_expected
