"""Runs cells as they are in another commit, for `run --against` and `bisect`.

`worktree` checks the commit out beside the user's work, `running` runs torchcase in it, and `baseline` keeps
the results for next time.
"""
