"""Implements `torchcase bless`, which rewrites `known` entries to fit results. Nothing here needs torch.

`cell_results` reads the results, `entries` decides the new entries, and `rewrite` puts them in the file.
"""
