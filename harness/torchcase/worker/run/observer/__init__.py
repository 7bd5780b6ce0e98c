"""Records what a script or a test does at the sites that `run/sites/` has hooked.

Start at `script_observer.py`.
"""
