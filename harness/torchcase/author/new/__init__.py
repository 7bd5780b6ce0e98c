"""Implements `torchcase new --from`, which turns a bug report into a script case. Its code is never run.

`report.py` fetches the report, and `conversion.py` takes it through these folders:

  extract/  finds the Python in the report, and joins the blocks of one program
  edits/    changes that script in place, so that it runs as a case
  header/   chooses the modes and budgets, and writes the file's text
  code/     what all three use to analyse and edit Python
"""
