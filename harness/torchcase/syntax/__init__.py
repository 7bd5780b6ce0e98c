"""Reads Python source without running it, for headers and for the commands that rewrite programs."""
