"""Starts, monitors and ends the processes in which cells run.

`machine` is the entry point. It has `supervise` run a cell's jobs within their limits, in processes that
`launch` forks from a warm server. Each process ends as an `Observation`.
"""
