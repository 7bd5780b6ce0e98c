"""Loads a program, puts it into a mode, and drives its calls."""
