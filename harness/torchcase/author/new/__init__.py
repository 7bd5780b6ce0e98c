"""Turns a bug report into a case by reading its syntax tree. The report's code is never run.

report -> blocks (its Python) -> tracer (straight-line steps) -> experiments (one for each program)
       -> slicing (the steps that a program and its calls need) -> layout -> draft (the case's text)
"""
