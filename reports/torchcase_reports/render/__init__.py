"""Turns what triage decided into the comment, the page and JSON. Nothing here decides."""
