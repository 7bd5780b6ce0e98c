"""Implements `torchcase bless`, which rewrites `known` entries to fit results. Nothing here needs torch.

`cell_results` reads the results, `entries` decides the new entries, `budgets` accepts new graph breaks, and
`rewrite` puts both in the file.
"""
