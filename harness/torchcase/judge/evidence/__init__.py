"""Decides which differences from eager are the mode's fault, by running the program again in other ways.

`compare.py` is the entry. A cell with no difference needs none of these runs.
"""
