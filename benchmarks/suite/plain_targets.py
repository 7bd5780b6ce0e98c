"""A pytest plugin that compiles or exports the same calls as `--target`, in one process, and compares nothing."""

import contextlib
import os
from collections import Counter

import pytest
import torch

from torchcase.modes import mode_named
from torchcase.worker.run.sites import watch
from torchcase.worker.run.sites.hub import Hub
from torchcase.worker.run.sites.targets import Targets

MODE = mode_named(os.environ["PLAIN_MODE"])
hub = Hub(MODE.recipe)


class Forward(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


class Caller:
    def __init__(self):
        self.calls = Counter()
        self.exported = {}

    def at_work(self, site, stage):
        return contextlib.nullcontext()

    def call(self, door, run, arguments):
        is_counted = (
            self.calls[door.site] < watch.MAX_RECORDED_OF_A_TARGET
            and self.calls.total() < watch.MAX_RECORDED_OF_ALL_TARGETS
            and not watch.torch_compat.is_transformed()
        )
        self.calls[door.site] += is_counted
        with hub.inside():
            if is_counted and MODE.traces:
                self.try_export(door, arguments)
            elif is_counted:
                run = door.compile_late()
            return run(*arguments.args, **arguments.kwargs)

    def try_export(self, door, arguments):
        values = arguments.by_path().values()
        signature = door, *((one.shape, one.dtype) if torch.is_tensor(one) else repr(one) for one in values)
        with contextlib.suppress(Exception):
            if signature not in self.exported:
                strict = "nonstrict" not in MODE.name
                program = torch.export.export(
                    Forward(door.source), arguments.args, arguments.kwargs, strict=strict
                )
                self.exported[signature] = program.module()
            self.exported[signature](*arguments.args, **arguments.kwargs)


def pytest_collection_finish():
    Targets(hub, os.environ["PLAIN_TARGETS"].split()).install()


@pytest.fixture(autouse=True)
def fresh_compiler():
    # Past the recompile limit, later tests would not be compiled at all.
    torch._dynamo.reset()
    hub.observer = Caller()
