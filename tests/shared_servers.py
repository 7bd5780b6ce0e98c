"""Keeps real fork servers between the runs in this process: starting one takes longer than most tests."""

from torchcase.execute.launch import Launcher

# Each holds most of a gigabyte.
KEPT = 5


class SharedServers:
    def __init__(self):
        self._launchers = {}

    def lend(self, executable, variables, fresh):
        """Takes the place of `Launcher`."""
        key = (executable, frozenset({**variables, "PYTEST_CURRENT_TEST": ""}.items()), fresh)
        launcher = self._launchers.pop(key, None)
        if launcher and launcher.fallback_reason:
            launcher.close()
        if not launcher or launcher.fallback_reason:
            launcher = Launcher(executable, variables, fresh)
        if len(self._launchers) == KEPT:
            self._launchers.pop(next(iter(self._launchers))).close()
        self._launchers[key] = launcher
        return _Borrowed(launcher)

    def close(self):
        while self._launchers:
            self._launchers.popitem()[1].close()


class _Borrowed:
    def __init__(self, launcher):
        self._launcher = launcher

    def __getattr__(self, name):
        return getattr(self._launcher, name)

    def close(self):
        """The lender does. The next run may have other files under the same names."""
        self._launcher.forget_preloaded()
