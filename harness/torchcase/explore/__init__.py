"""Asks why a cell fails, and since when: `locate`, `shrink`, `repro` and `bisect`."""
