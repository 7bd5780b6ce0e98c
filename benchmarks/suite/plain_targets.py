"""A pytest plugin that compiles or exports the same calls as `--target`, in one process, and compares nothing."""

import contextlib
import os

import pytest
import torch

from torchcase.modes import mode_named
from torchcase.worker import torch_compat
from torchcase.worker.run.observer.sampling import CallSampler
from torchcase.worker.run.sites.registry import SiteRegistry
from torchcase.worker.run.sites.targets import TargetHooks
from torchcase.worker.run.state import wrap_in_module

MODE = mode_named(os.environ["PLAIN_MODE"])
sites = SiteRegistry(MODE.recipe)


def as_module(program):
    return wrap_in_module(lambda self, *args, **kwargs: program(*args, **kwargs), {"function": program})


class Caller:
    def __init__(self):
        self.sample = CallSampler(())
        self.exported = {}

    def step(self, site, stage):
        return contextlib.nullcontext()

    def call(self, tracked, run, arguments):
        is_passed_over = torch_compat.is_traced() or torch_compat.is_under_transform()
        with sites.inside():
            if not (is_passed_over or MODE.traces):
                run = tracked.compile_lazily()
            elif not is_passed_over and self.sample.should_record(tracked, "", arguments):
                self.try_export(tracked, arguments)
            return run(*arguments.args, **arguments.kwargs)

    def try_export(self, tracked, arguments):
        values = arguments.by_path().values()
        signature = (
            tracked,
            *((one.shape, one.dtype) if torch.is_tensor(one) else repr(one) for one in values),
        )
        with contextlib.suppress(Exception):
            if signature not in self.exported:
                strict = "nonstrict" not in MODE.name
                program = torch.export.export(
                    as_module(tracked.source), arguments.args, arguments.kwargs, strict=strict
                )
                self.exported[signature] = program.module()
            self.exported[signature](*arguments.args, **arguments.kwargs)


def pytest_collection_finish():
    TargetHooks(sites, os.environ["PLAIN_TARGETS"].split()).install()


@pytest.fixture(autouse=True)
def fresh_compiler():
    # Past the recompile limit, later tests would not be compiled at all.
    torch._dynamo.reset()
    sites.observer = Caller()
