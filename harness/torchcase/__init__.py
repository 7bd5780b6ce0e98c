"""Runs cases. The public interface is the command line and the pytest options; modules are private.

PYTEST_DONT_REWRITE: the command imports this before pytest starts, which pytest would otherwise warn of.
"""
