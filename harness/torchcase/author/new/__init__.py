"""Turns a bug report into a script case by editing its code in place. The report's code is never run.

report -> blocks (its Python) -> programs (the blocks that belong together) -> joining (one listing)
       -> fragments, callers, devices, imports (each edits the listing) -> heading (title and header)
"""
