"""Implements `torchcase run --watch`, which reruns what an edit affects on fork servers that stay warm.

A round is one pytest session. A unit is what runs again as a whole: one case file, named by its path, or all
of the project's own tests, which are imported together.
"""
