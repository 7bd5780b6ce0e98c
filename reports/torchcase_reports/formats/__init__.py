"""Reads and writes the files that a run leaves: `results.json` and JUnit XML."""
