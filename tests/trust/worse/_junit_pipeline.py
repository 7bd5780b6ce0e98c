"""Before: the test stops in old_gap(). With AFTER=1: it stops earlier, in a new place."""

import os


def load():
    if os.environ.get("AFTER"):
        raise NotImplementedError


def old_gap():
    raise NotImplementedError


def test_pipeline():
    load()
    old_gap()


def test_ok():
    pass
