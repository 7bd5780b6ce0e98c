"""Runs a changed copy of a cell, and says whether a finding is still there.

`locate` and `shrink` ask this one question many times over. An `Experiment` is data: a mode, and perhaps
other source, other inputs, or a range of operators to compile. The ordinary checks judge it, and its
`Result` is one of four:

    same       it shows the `Goal`'s finding, by the fingerprint
    another    it shows other findings only
    clean      it shows none
    invalid    eager refuses the program or its inputs, so it says nothing about torch

A `Runner` runs experiments in this process. A `Pool` hands them to `processes`, each with a scratch folder.
`find` has no finding to look for yet. It asks `screening` what a program shows, in those same processes.
"""
