"""Implements `torchcase bisect`, which names the commit that brought a finding, a break or another result.

`checkouts` runs the cell at one commit, `goal` says whether that shows what is looked for, and `search`
has `git bisect` choose the commits.
"""
