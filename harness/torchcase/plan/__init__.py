"""Decides which cells a run has, and how they are split between machines."""
