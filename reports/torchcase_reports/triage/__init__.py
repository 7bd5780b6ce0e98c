"""Decides which failures a change caused, by comparing its results with the baseline's.

  loading -> inputs -> commit_state, baseline -> classify, gaps, changes, regressions -> record

`decide.triage` runs those steps. Only `loading` reads files, and nothing here formats a report.
"""
