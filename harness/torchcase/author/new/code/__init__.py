"""Analyses and edits a reporter's Python without running it."""
