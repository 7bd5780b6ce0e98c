"""Defines `results.json`, and makes the reports and the GitHub bot from it, without torch or pytest.

  settings, formats -> triage (which failures are new) -> render (comment, page, JSON) -> bot (GitHub)

PYTEST_DONT_REWRITE: the command imports this before pytest starts, which pytest would otherwise warn of.
"""
