"""Commands that write files for people. Each is independent of the others."""
