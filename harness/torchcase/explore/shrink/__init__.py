"""Reduces the program of a failing cell to a few lines that need only torch and show the same finding.

A `Draft` is a program with its header. The `passes` propose edits to it, and `search` keeps each that makes
it smaller and that still shows the finding. No pass has to preserve meaning, since every result is run.

Deleting text alone gets stuck: each line of a network feeds the next. So the largest steps use a transcript
of a real run. `parts` runs one module or function on the arguments that it really got, and `passes.values`
puts a recorded value in place of all that computed it. `bundle` copies in what is left of the user's library.
"""
