"""Runs one program and records what a caller could observe. The host does all the judging.

This package runs under the interpreter being tested: Python 3.9 or later, with only the standard library
and torch. It is loaded by path under a private name, so its own imports are relative.
"""
