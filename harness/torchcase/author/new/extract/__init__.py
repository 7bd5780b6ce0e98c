"""Finds the reproducer in a bug report: blocks (with diffs and repairs), then programs, then joining."""
