"""Starts, watches and ends the processes in which cells run."""
