"""The commands that ask why a cell fails: `locate`, `shrink` and `repro`."""
