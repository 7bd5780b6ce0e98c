"""Rewrites the `known` entries of cases so that they fit results. Nothing here needs torch."""
