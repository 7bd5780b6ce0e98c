"""Reads Python source for the commands that rewrite it."""
