"""Chooses the interpreter that a cell runs under, and builds one for another torch release."""
