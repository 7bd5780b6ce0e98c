"""Runs a project's own tests, as a plugin of its pytest that replaces only the loop over the tests."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from collections.abc import Callable, Generator
from typing import Any, NoReturn

import pytest
from _pytest.runner import runtestprotocol
from _pytest.skipping import evaluate_xfail_marks

from ..errors import CaseError
from ..protocol.answer import Answer
from ..protocol.interpreter import CollectedTests, ListedTest
from ..protocol.jobs import SUITE_PLUGIN, TestSuite
from ..record import generators
from .context import RunContext
from .observer.backward_passes import BackwardPasses
from .observer.script_observer import ScriptObserver
from .script import install_hooks
from .sites.registry import SiteRegistry
from .sites.targets import TargetHooks
from .statement_guards import ScriptStopped

_MAX_ERROR_LINES = 12
Wrapper = Generator[None, Any, None]


class SuiteSession:
    """The plugin. It collects once, and `drive` then runs one test with its sites observed."""

    __name__ = SUITE_PLUGIN

    def __init__(self, suite: TestSuite, then: Callable[[SuiteSession], NoReturn]) -> None:
        self._suite, self._then = suite, then
        self._sites = SiteRegistry(None)
        self._expected_errors = install_hooks(self._sites)
        self._items: dict[str, Any] = {}
        self._found = 0
        self._uncollected: list[ListedTest] = []
        self._problem: CaseError | None = None
        self._observer: ScriptObserver

    def start(self, root: str, only_test: str) -> NoReturn:
        # A cell that has to collect for itself needs only its own file.
        paths = [only_test.partition("::")[0]] if only_test else self._suite.paths
        arguments = [*self._suite.arguments, *(f"./{one}" if one[:1] in "-@" else one for one in paths)]
        # Capturing would hide what a call prints, and pytest-randomly would give each process other inputs.
        arguments += [f"--rootdir={root}", "--capture=no", "--color=no", "-qq", "-pno:randomly"]
        generators.seed_program()
        errors = _Tee(sys.stderr)
        with contextlib.redirect_stderr(errors), contextlib.redirect_stdout(_Tee(sys.stdout, errors.text)):
            pytest.main(arguments, plugins=[self])
        lines = errors.text.getvalue().strip().splitlines()[-_MAX_ERROR_LINES:]
        raise self._problem or CaseError("\n".join(("pytest cannot collect the tests:", *lines)))

    def listing(self) -> CollectedTests:
        tests = (
            ListedTest(name, tuple(dict.fromkeys(marker.name for marker in item.iter_markers())))
            for name, item in self._items.items()
        )
        return CollectedTests((*self._uncollected, *tests), max(0, self._found - len(self._items)))

    def drive(self, context: RunContext) -> Answer:
        item = self._items.get(context.job.case)
        if item is None:
            raise CaseError(
                "pytest does not find this test now. Give it an id that is the same in every run."
            )
        os.environ["PYTEST_DEBUG_TEMPROOT"] = str(context.progress.folder)
        module = getattr(item, "module", None)
        self._observer = ScriptObserver(
            context, self._sites, self._expected_errors, vars(module) if module else {}
        )
        BackwardPasses(self._sites, self._observer)
        self._sites.patches.resume()
        self._sites.compile_patches.resume()
        generators.seed_program()
        with context.grad_mode(), context.recorder.whole_script():
            item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return self._observer.answer()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Wrapper:
        # Coverage would trace Dynamo, and write a file for each cell.
        early_config.known_args_namespace.cov_source = []
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Wrapper:
        # The host has workers of its own.
        vars(config.option).update(numprocesses=0, dist="no", tx=[], lf=False, stepwise=False, usepdb=False)
        yield

    def pytest_itemcollected(self) -> None:
        self._found += 1

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed and report.nodeid:
            lines = report.longreprtext.strip().splitlines()[-_MAX_ERROR_LINES:]
            self._uncollected.append(ListedTest(report.nodeid, error="\n".join(lines)))
        elif report.skipped:
            self._uncollected.append(ListedTest(report.nodeid, skipped=_skip_reason(report)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> bool:
        self._items = {item.nodeid: item for item in session.items}
        # The server warms up with torch as it is.
        self._sites.patches.suspend()
        self._sites.compile_patches.suspend()
        try:
            TargetHooks(self._sites, self._suite.targets).install()
        except CaseError as error:
            self._problem = error
            return True
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        return self._then(self)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> bool:
        """Runs the test here and once, whatever a plugin that reruns or forks tests would do."""
        runtestprotocol(item, log=False)
        return True

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Wrapper:
        self._expected_errors.always = evaluate_xfail_marks(item) is not None
        outcome = yield
        if outcome.excinfo is None:
            self._observer.end(None)
        with contextlib.suppress(ScriptStopped):
            self._sites.make_final_calls()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        report = (yield).get_result()
        if report.skipped and not (hasattr(report, "wasxfail") and self._observer.record.used_site):
            self._observer.record.skipped = _skip_reason(report)
        elif not report.passed:
            self._expected_errors.always = report.skipped
            # A strict `xfail` that passes fails with no exception.
            self._observer.end(call.excinfo.value if call.excinfo else AssertionError(report.longreprtext))


class _Tee:
    """A stream that also keeps what is written, until the tests are collected."""

    def __init__(self, stream: Any, text: io.StringIO | None = None) -> None:
        self.text = text or io.StringIO()
        self._stream = stream

    def write(self, text: str) -> int:
        self.text.write(text)
        return int(self._stream.write(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _skip_reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"the test is expected to fail: {report.wasxfail}".rstrip(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
    return f"the test skips: {reason.removeprefix('Skipped').lstrip(': ')}".rstrip(": ")
